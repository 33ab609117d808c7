import json
import shutil
from pathlib import Path

import pytest

from debias_jax.config import load_settings
from debias_jax.data import generated, loading
from debias_jax.reports.published import published
from debias_jax.runs.run_folder import RunFolder
from debias_jax.sweeps.compare import SeedGroup
from debias_jax.tables.writing import write_records

BRIEF = "--config.train.steps=4", "--config.runtime.max_shapes=1"


def load(path):
    return json.loads(path.read_text())


@pytest.mark.slow
def test_a_run_resumes_with_other_settings_for_memory(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = "--config=hans_bert:demo", *BRIEF, "--config.runtime.checkpoint_every=2"
    flags += "--config.transformer.dropout=0", "--config.runtime.log_every=1"
    assert cli(*flags)[0] == 0
    (run,) = Path("runs").iterdir()
    before = dict(load(run / "curves.json")["train/loss"])
    (run / "metrics.json").unlink()
    shutil.rmtree(run / "checkpoints/4")
    _, _, error = cli(*flags, "--config.transformer.remat=True", "--config.train.accumulation=2")
    assert "Resuming after step 2" in error
    assert dict(load(run / "curves.json")["train/loss"]) == pytest.approx(before, rel=1e-4)


@pytest.mark.slow
def test_the_report_and_the_metrics_agree_on_an_adversarial_average(cli, tmp_path):
    """Several training sets, a hold-out, no in-domain set, and an adversarial set among others."""
    unset = ("train", "dev", "add_one_sent")
    keys = [f"data.{name}=None" for name in unset] + ["train.holdout=5", "train.max_examples=40"]
    keys += [
        f"data.{name}=generated:facts:{name}[:20%]" for name in ("train_a", "train_b", "other")
    ]
    flags = "--config=squad_adv:demo", *BRIEF, *(f"--config.{key}" for key in keys)
    status, output, error = cli(*flags, f"--workdir={tmp_path}")
    assert status == 0, error
    metrics = load(tmp_path / "metrics.json")
    seed_group = SeedGroup.of("run", [RunFolder(tmp_path)])
    for split in ("in_domain", "out_of_domain"):
        assert seed_group.scores(split, [0]).mean() == pytest.approx(metrics[split]["f1"])
        assert f"{metrics[split]['f1']:.2f}" in output
    assert metrics["add_sent"]["adv_f1"] < metrics["add_sent"]["orig_f1"]


@pytest.mark.parametrize("key", ["data.train", "data.add_sent"])
def test_a_published_figure_is_shown_only_for_the_papers_data(key):
    assert published(load_settings("squad_adv"), "add_sent")
    assert not published(load_settings("squad_adv", {key: "mine.json"}), "add_sent")


@pytest.mark.parametrize(
    ("config", "keys", "figure"),
    [
        ("squad_adv", {"entropy_weight": 1.0}, None),
        ("squad_adv", {"plain_weight": 0.1}, None),
        ("squad_adv", {"method": "bias_product", "plain_weight": 0.1}, None),
        ("squad_adv", {"method": "bias_product", "entropy_weight": 1.0}, 78.63),
        ("squad_adv", {"method": "none", "plain_weight": 0.1}, 80.61),
        ("hans_bert", {"method": "learned_mixin_h"}, 83.97),
        ("triviaqa_cp", {"variant": "person"}, 54.83),
        ("triviaqa_cp", {"variant": "person", "entropy_weight": 0.4}, None),
    ],
)
def test_a_published_figure_is_shown_only_for_the_papers_weights(config, keys, figure):
    assert published(load_settings(config, keys), "dev") == figure


@pytest.mark.slow
def test_a_bias_from_a_file_is_joined_by_id_and_the_training_file_is_parsed_once(
    cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    examples = generated.generate("classification", "generated:reviews:dev").examples[:600]
    labels = sorted({example.label for example in examples})
    write_records(Path("a.csv"), [{"id": e.id, "text": e.texts[0], "y": e.label} for e in examples])

    def write_bias(sure):
        rows = [
            {"id": e.id} | {k: sure if k == e.label else (1 - sure) / 2 for k in labels[::-1]}
            for e in examples[::-1]
        ]
        write_records(Path("bias.csv"), rows)

    write_bias(0.9)
    parsed, parse = [], loading._parse
    monkeypatch.setattr(loading, "_parse", lambda *given: parsed.append(given) or parse(*given))
    flags = ["fit", "--train=a.csv", "--text=text", "--label=y", "--shortcut=file:bias.csv"]
    flags += ["--config.transformer.encoder=generated:encoder", *BRIEF, "--workdir=run"]
    status, _, error = cli(*flags)
    assert (status, len(parsed)) == (0, 1), error
    assert load(Path("run/diagnostics.json"))["dev"]["bias_accuracy"] == 100
    (_, ensemble), (_, alone) = (
        load(Path(run, "curves.json"))["train/loss"][0] for run in ("run", "run/baseline")
    )
    assert ensemble < 0.3 < 1 < alone

    write_bias(0.8)
    assert "bias.csv has changed since" in cli(*flags)[2]
