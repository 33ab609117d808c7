import pytest

from debias_jax.architectures import vocabulary
from debias_jax.config import load_settings
from debias_jax.data.examples import Split, TextExample
from debias_jax.fitting import defaults
from debias_jax.runs import hardware
from debias_jax.runs.run_folder import RunFolder

TABLE = {"table.text": ["a"], "table.label": "y", "shortcuts": ["length"], "train.holdout": 0.1}


def rows(count):
    return Split("train", [TextExample("id", ("text",), "yes")] * count)


@pytest.fixture
def choose(monkeypatch):
    def run(keys=None, count=20_000, *, accelerator=False, english=True):
        monkeypatch.setattr(hardware, "has_accelerator", lambda _: accelerator)
        monkeypatch.setattr(vocabulary, "knows", lambda *_: english)
        settings = load_settings("hans_bert").with_keys(TABLE | (keys or {}))
        return defaults.choose(settings, rows(count), keys or {})

    return run


def test_a_cpu_trains_the_top_layer_of_whole_texts_and_more_layers_for_pairs(choose):
    single, pair = choose(), choose({"table.text": ["a", "b"]})
    assert (single["transformer.trained_layers"], single["transformer.max_tokens"]) == (1, 512)
    assert pair["transformer.trained_layers"] > 1
    assert choose(count=1_000)["train.epochs"] > single["train.epochs"]


def test_an_accelerator_trains_a_whole_encoder_that_knows_the_language(choose):
    assert "transformer.trained_layers" not in choose(accelerator=True)
    assert "xlm" not in choose(accelerator=True)["transformer.encoder"]
    assert "xlm" in choose(accelerator=True, english=False)["transformer.encoder"]
    assert choose(english=False)["transformer.encoder"] == vocabulary.MULTILINGUAL


@pytest.mark.parametrize("keys", [{"shortcuts": []}, {"train.holdout": 0, "data": {"train": "a"}}])
def test_the_rule_is_a_default_only_with_a_shortcut_and_rows_to_fit_it_on(choose, keys):
    assert choose()["optimize"] == "worst_group"
    assert "optimize" not in choose(keys)


def test_a_folder_keeps_the_defaults_that_it_began_with(tmp_path):
    folder = RunFolder(tmp_path)
    defaults.store(folder, {"train.epochs": 7})
    assert defaults.stored(folder, rows(9)) is None
    folder.baseline.start(load_settings("hans_bert"))
    assert defaults.stored(folder, rows(9)) == {"train.epochs": 7}


@pytest.mark.parametrize(("place", "expected"), [("baseline", {"train.epochs": 20}), ("x", None)])
def test_only_its_own_run_of_format_1_gives_a_folder_the_old_defaults(tmp_path, place, expected):
    (tmp_path / place).mkdir()
    (tmp_path / place / "run.json").write_text('{"format_version": 1}')
    assert defaults.stored(RunFolder(tmp_path), rows(9)) == expected
