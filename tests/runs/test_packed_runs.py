"""A pretrained encoder trains on packed rows and on the used part of its table of pieces."""

import json
import shutil

import chex
import jax
import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from debias_jax.config import load_settings
from debias_jax.models import pretrained
from debias_jax.packed import Packed
from debias_jax.runs import compile
from debias_jax.runs.prepare import Preparer
from debias_jax.runs.train import train
from debias_jax.runs.trained import trained_params
from debias_jax.runs.workshop import Workshop
from debias_jax.storage import hub
from debias_jax.tables.writing import write_records
from debias_jax.training.devices import Devices

PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *"zaybxcwd"]
CONFIG = {"model_type": "bert", "vocab_size": len(PIECES), "num_hidden_layers": 2}
CONFIG |= {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 12}


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """Its training rows, which are one batch, use `abcd`. Its dev rows use `wxyz` too."""
    folder, random = tmp_path_factory.mktemp("encoder"), np.random.default_rng(0)
    (folder / "config.json").write_text(json.dumps(CONFIG))
    tokenizer = Tokenizer(models.WordLevel({p: at for at, p in enumerate(PIECES)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    config = pretrained.encoder_config(hub.find(str(folder)).config, "tiny")
    names = pretrained.weight_names(config, pretrained.classifier_head(config, 2))
    weights = {name: random.normal(0, 0.5, shape).astype(np.float32) for _, name, shape in names}
    save_file(weights, folder / "model.safetensors")
    for name, letters in (("train", "abcd"), ("dev", "abcdwxyz")):
        texts = [" ".join(random.choice(list(letters), n + 1)) for n in range(14)]
        rows = [{"text": text, "label": "yn"[at % 2]} for at, text in enumerate(texts)]
        write_records(folder / f"{name}.csv", rows)
    keys = {f"data.{name}": str(folder / f"{name}.csv") for name in ("train", "dev")}
    keys |= {"data.hans": None, "bias": None, "method": "none", "train.weight_decay": 0}
    keys |= {"transformer.encoder": str(folder), "transformer.dropout": 0, "train.steps": 4}
    return load_settings("hans_bert:demo", keys | {"runtime.checkpoint_every": 2})


@pytest.fixture(scope="module")
def packed(settings, tmp_path_factory):
    return train(settings, tmp_path_factory.mktemp("packed"), Preparer())


@pytest.mark.slow
def test_a_packed_run_learns_what_a_padded_one_does(settings, packed, tmp_path):
    padded = train(settings.with_keys({"runtime.pack": False}), tmp_path, Preparer())
    found, expected = (trained_params(run)["model"] for run in (packed, padded))
    for params in (found, expected):
        for layer in ("layer_0", "layer_1"):  # Adam magnifies the rounding of a zero gradient.
            del params["encoder"][layer]["attention"]["key"]["bias"]
    chex.assert_trees_all_close(found, expected, atol=1e-4)
    assert packed.metrics()["dev"] == pytest.approx(padded.metrics()["dev"], abs=1e-3)


def test_it_resumes_bit_for_bit_and_keeps_packing(settings, packed, tmp_path):
    shutil.copytree(packed.path, tmp_path, dirs_exist_ok=True)
    (tmp_path / "metrics.json").unlink()
    shutil.rmtree(tmp_path / "checkpoints/4")
    resumed = train(settings.with_keys({"runtime.pack": False}), tmp_path, Preparer())
    chex.assert_trees_all_equal(trained_params(resumed), trained_params(packed))


def test_its_step_has_only_the_used_pieces_and_is_compiled_before_it_is_called(settings):
    run = compile.untrained_run(settings, Devices(), None)
    compiled = []
    trainer = run.trainer
    before = jax.tree.map(np.copy, run.prepared.model.pretrained())
    state = trainer.initial_state(0, run.prepared.model.pretrained())
    state = run.devices.replicate(state)
    assert state.params["model"]["encoder"]["pieces"]["embedding"].shape == (6, 8)
    assert isinstance(trainer.batch(0).inputs, Packed)
    trainer.compile_ahead()
    trainer.programs.wait()

    def note(event, duration_secs, **_):
        compiled.extend([event] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        for step in range(2):
            state, _ = trainer.step(state, trainer.batch(step))
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
    assert not compiled
    # The step donates its state, and the next run starts from the same pretrained weights.
    chex.assert_trees_all_equal(run.prepared.model.pretrained(), before)


def test_a_plain_run_has_the_products_step_and_its_biases_say_nothing():
    def step_and_bias(method):
        settings = load_settings("quickstart", {"method": method, "with_baseline": False})
        trainer = compile.untrained_run(settings, Devices(), None).trainer
        step = trainer.mapped_step.lower(*trainer.arguments()[0]).as_text()
        return step, np.ptp(trainer.batch(0).targets.biases[0])

    (plain, of_plain), (product, of_product) = map(step_and_bias, ("none", "bias_product"))
    assert plain == product
    assert of_plain == 0 < of_product


def test_one_step_serves_every_entropy_weight_and_each_weight_acts():
    def step_and_norm(keys):
        settings = load_settings("quickstart", keys | {"with_baseline": False})
        run = compile.untrained_run(settings, Devices(), None)
        trainer = run.trainer
        state = run.devices.replicate(trainer.initial_state(0, run.prepared.model.pretrained()))
        step = trainer.mapped_step.lower(*trainer.arguments()[0]).as_text()
        return step, float(trainer.step(state, trainer.batch(0))[1]["gradient_norm"])

    step, norm = step_and_norm({"method": "learned_mixin"})
    penalised, larger = step_and_norm({"method": "learned_mixin_h", "entropy_weight": 1_000})
    assert penalised == step
    assert larger > 2 * norm


def test_new_rows_get_their_padded_answers_from_one_program(settings, packed):
    texts = [(" ".join("abcdwxyz"[: 1 + n % 8] * (1 + n % 5)),) for n in range(150)]
    found = {}
    for pack in (True, False):
        prepared = Preparer().prepare(settings.with_keys({"runtime.pack": pack}))
        workshop = Workshop.of(prepared)
        rows = workshop._encoded([prepared.task.example("0", row) for row in texts])
        outputs = workshop.outputs(trained_params(packed), rows)
        found[pack] = outputs["log_probs"], len(workshop._predictor._programs._started)
    np.testing.assert_allclose(found[True][0], found[False][0], atol=1e-5)
    assert found[True][1] == 1 < found[False][1]
