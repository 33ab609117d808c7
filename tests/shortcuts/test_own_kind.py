"""A kind of shortcut that is one file outside the package."""

import json
import runpy
from pathlib import Path

import pytest

import debias_jax
from debias_jax.config import load_settings
from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import Split, TextExample
from debias_jax.errors import UserError
from debias_jax.shortcuts import specs

EXAMPLES = Path(__file__).parents[2] / "examples"
SPEC = f"{EXAMPLES}/own_shortcut.py:NameAfter:Bought at"
COLUMNS = {"text": "review", "label": "rating"}
BY_HOUR = """
from debias_jax.shortcuts import Shortcut

class Hour(Shortcut):
    def features(self, example):
        return [example.columns["time"][:2]]

class Letters(Shortcut):
    def features(self, example):
        return "night"

class Unfinished(Shortcut): ...
"""


@pytest.fixture
def reviews(tmp_path):
    write = runpy.run_path(str(EXAMPLES / "make_reviews.py"))["write"]
    write(tmp_path / "reviews.csv", range(300), shop_agrees=0.9)
    return tmp_path / "reviews.csv"


@pytest.fixture
def own_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "by_hour.py").write_text(BY_HOUR)
    return tmp_path / "by_hour.py"


def bias_of(spec):
    rows = [
        TextExample(str(n), (f"text {n}",), "ab"[n % 2], None, {"time": f"0{n % 2}:{n}"})
        for n in range(40)
    ]
    shortcut = specs.parse(spec, specs.FOR_CLASSES, ())
    return (
        shortcut,
        shortcut.bias(load_settings("quickstart"), None, None),
        Corpus({"train": Split("", rows)}, ("a", "b")),
    )


def test_the_example_is_found_and_edited_by_audit(reviews, tmp_path):
    def by_shop(texts):
        return ["good" if "Northgate" in text else "bad" for text in texts]

    audit = debias_jax.audit(reviews, **COLUMNS, shortcuts=SPEC, model=by_shop, workdir=tmp_path)
    (found,) = (shortcut for shortcut in audit["shortcuts"] if shortcut["spec"] == SPEC)
    assert {cue["token"] for cue in found["tokens"]} == {"northgate", "riverside"}
    assert audit["stress_sets"][0]["model"]["flips"] == {"edited": 100, "neutral": 0}
    assert audit["stress_sets"][0]["file"].startswith("stress/own_shortcut-")


def test_the_example_gives_the_bias_of_the_words_that_it_finds(cli, reviews, tmp_path):
    flags = f"--train={reviews}", "--text=review", "--label=rating", f"--shortcut={SPEC}"
    assert cli("bias", *flags, f"--output={tmp_path}/bias.jsonl")[0] == 0
    for row in map(json.loads, (tmp_path / "bias.jsonl").read_text().splitlines()):
        assert (row["log_prob_good"] > row["log_prob_bad"]) == ("Northgate" in row["review"])


@pytest.mark.slow
def test_the_example_is_trained_against_by_fit(reviews, tmp_path):
    config = {
        "transformer.encoder": "generated:encoder",
        "train.steps": 2,
        "runtime.max_shapes": 1,
        "with_baseline": False,
    }
    debias_jax.fit(reviews, **COLUMNS, shortcuts=SPEC, workdir=tmp_path / "run", config=config)
    inputs = json.loads((tmp_path / "run/run.json").read_text())["inputs"]
    assert any(each["source"].endswith("own_shortcut.py") for each in inputs.values())
    assert list((tmp_path / "run/stress").glob("own_shortcut-*.jsonl"))


@pytest.mark.parametrize("spec", ["by_hour.py:Hour", "by_hour:Hour"])
def test_features_alone_make_a_bias_and_may_read_any_column(own_file, spec):
    shortcut, bias, corpus = bias_of(spec)
    assert bias.fit_predict(corpus)["train"].argmax(axis=1).tolist() == [0, 1] * 20
    assert shortcut.columns is None
    assert shortcut.stress_set(corpus, corpus.train) is None
    assert [Path(file).name for file in shortcut.files] == [own_file.name]


def test_a_cached_bias_does_not_outlive_its_code(own_file):
    _, bias, corpus = bias_of("by_hour.py:Hour")
    before = bias.cache_key(corpus)
    own_file.write_text(BY_HOUR.replace("[:2]", "[:1]"))
    assert bias_of("by_hour.py:Hour")[1].cache_key(corpus) != before


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("by_hour.py:Hours", "Did you mean Hour"),
        ("by_hour.py:Unfinished", "Define find"),
        ("by_hour.py:Letters", "a list of strings"),
        ("pathlib.py:Hour", "no such file"),
        ("json.decoder:JSONDecoder", "Expected a subclass"),
        ("token:Zorp", "Did you mean tokens"),
    ],
)
def test_a_mistake_is_named(own_file, spec, cause):
    def fit():
        _, bias, corpus = bias_of(spec)
        bias.fit_predict(corpus)

    with pytest.raises(UserError, match=cause):
        fit()
