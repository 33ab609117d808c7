import json

import pytest

from debias_jax.config import load_settings


@pytest.mark.slow
def test_the_papers_preset_scores_in_domain_rows_on_which_the_inverted_prior_fails(cli, tmp_path):
    """The paper's config, with generated questions in the place of its two published sets."""
    demo = load_settings("vqa_cp:demo")
    keys = {f"data.{split}": demo.data[split] for split in ("train", "ood")}
    keys |= {"vqa.features": demo.vqa.features, "words.vectors": demo.words.vectors}
    keys |= {"vqa.width": 4, "train.steps": 1, "runtime.max_shapes": 1, "method": "none"}
    keys |= {"train.batch_size": 8, "train.max_examples": 500}
    flags = [f"--config.{key}={value}" for key, value in keys.items()]
    assert cli("--config=vqa_cp", *flags, f"--workdir={tmp_path}")[0] == 0
    figures = json.loads((tmp_path / "diagnostics.json").read_text())
    assert figures["dev"]["inverted_prior_accuracy"] < 20
    assert figures["ood"]["inverted_prior_accuracy"] > 50
