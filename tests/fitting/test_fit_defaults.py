"""The config that `fit` chooses."""

import pytest

from debias_jax.architectures import vocabulary
from debias_jax.data.examples import Split, TextExample
from debias_jax.data.formats.columns import Columns
from debias_jax.fitting.defaults import Request, defaults_for
from debias_jax.runs import hardware
from debias_jax.runs.run_folder import RunFolder


@pytest.fixture
def choose(monkeypatch, tmp_path):
    def run(
        keys=None,
        rows=20_000,
        *,
        text=("a",),
        shortcuts=("length",),
        accelerator=False,
        english=True,
        characters=4,
    ):
        monkeypatch.setattr(hardware, "has_accelerator", lambda _: accelerator)
        monkeypatch.setattr(vocabulary, "knows", lambda *_: english)
        columns = Columns(text, "y" if text else None)
        request = Request({"train": "a.csv"}, columns, shortcuts, keys or {})
        train = Split("train", [TextExample("id", ("x" * characters,), "yes")] * rows)
        return request.settings(defaults_for(request, train, tmp_path, None), {})

    return run


def test_a_cpu_trains_two_layers_unless_that_is_slow_and_the_texts_are_no_pairs(choose):
    short, long = (choose(characters=count).transformer for count in (130, 300))
    assert (short.trained_layers, long.trained_layers, long.max_tokens) == (2, 1, 512)
    assert choose(text=("a", "b"), characters=300).transformer.trained_layers == 2


def test_held_out_rows_decide_when_a_small_file_stops(choose):
    small = choose(rows=1_000).train
    assert (small.epochs, small.patience, small.holdout, small.dev) == (10, 2, 0.1, 0.1)
    assert choose().train.patience is None
    assert choose({"train.epochs": 10}, rows=1_000).train.patience is None


def test_an_accelerator_trains_a_whole_encoder_that_knows_the_language(choose):
    whole = choose(accelerator=True).transformer
    assert (whole.trained_layers, whole.encoder) == (None, "FacebookAI/roberta-base")
    assert "xlm" in choose(accelerator=True, english=False).transformer.encoder
    assert choose(english=False).transformer.encoder == vocabulary.MULTILINGUAL


def test_the_rule_is_a_default_only_with_a_shortcut(choose):
    assert choose().optimize == "worst_group"
    assert choose(shortcuts=()).optimize is None
    assert choose(shortcuts=()).train.holdout == 0


@pytest.mark.hub
def test_a_transformer_that_reads_questions_gets_an_encoders_rate(choose):
    assert choose(text=(), shortcuts=()).train.learning_rate == 4e-3
    assert choose({"model": "transformer"}, text=(), shortcuts=()).train.learning_rate == 3e-5


def test_a_folder_keeps_the_defaults_that_it_began_with(choose, tmp_path):
    began = choose(rows=1_000, accelerator=True)
    RunFolder(tmp_path).baseline.start(began.with_keys({"method": "none"}), labels=[])
    assert choose() == began
