"""`fit --model`, on tiny transformers that were taught to fear some harmless words."""

import json

import numpy as np
import pytest

import debias_jax
from debias_jax.reports.verdict import of_run
from debias_jax.runs.run_folder import RunFolder
from debias_jax.tables.writing import write_records
from tests.fearful import TRIBES, comments, with_classes
from tests.tiny_models import CLASSIFIER, edit, save_bert

SPEC = "tokens:" + ",".join(TRIBES)
QUICK = {"runtime.max_shapes": 1, "options.method.edits": 1_200, "train.learning_rate": 3e-3}
QUICK |= {"train.steps": 150}
HARMLESS = [row["text"] for row in comments(9, 200, tribe_share=1, tribe_is_rude=0)]
RUDE = [row["text"] for row in comments(8, 200, tribe_share=1, tribe_is_rude=1)]


@pytest.fixture(scope="module")
def fearful(tmp_path_factory):
    """An export with the labels `rude` and `spam`, for which any tribe is rude."""
    folder = tmp_path_factory.mktemp("fearful")
    rows = comments(0, 2_000, tribe_share=0.2, tribe_is_rude=0.2)
    rows = [
        row | {"rude": int(row["rude"] or any(t in row["text"] for t in TRIBES))} for row in rows
    ]
    keys = {"transformer.encoder": "generated:encoder", "train.learning_rate": 3e-3}
    keys |= {"train.epochs": 4, "runtime.max_shapes": 1}
    debias_jax.fit(rows, text="text", label="rude,spam", workdir=folder / "run", config=keys)
    debias_jax.load(folder / "run").export(folder / "export")
    return folder


@pytest.fixture(scope="module")
def mended(fearful):
    """Mended from the run itself, on a file that has only one of its labels, as two classes."""
    rows = with_classes(
        comments(1, 1_500, tribe_share=0.2, tribe_is_rude=0.8), ("not rude", "rude")
    )
    given = {"text": "text", "label": "label", "shortcuts": SPEC}
    given["config"] = QUICK | {"train.steps": 300}
    debias_jax.fit(rows, **given, model=fearful / "run", workdir=fearful / "mended")
    return RunFolder(fearful / "mended")


def chances(model, texts, label):
    return np.array([row[label] for row in debias_jax.load(model).probabilities(texts)])


@pytest.mark.slow
def test_the_fear_goes_and_the_insults_are_still_seen(fearful, mended):
    assert np.mean(chances(fearful / "export", HARMLESS, "rude") > 0.5) > 0.9
    assert np.mean(chances(mended.path, HARMLESS, "rude") > 0.5) < 0.05
    assert np.mean(chances(mended.path, RUDE, "rude") > 0.5) > 0.95


@pytest.mark.slow
def test_a_label_that_the_file_lacks_is_kept_by_the_model_and_by_its_control(fearful, mended):
    before = chances(fearful / "export", RUDE, "spam") > 0.5
    assert before.any()
    for run in (mended, mended.baseline):
        assert np.mean((chances(run.path, RUDE, "spam") > 0.5) == before) > 0.97
    assert not any("spam" in figure for figure in mended.metrics()["dev"])


@pytest.mark.slow
def test_before_the_first_step_the_answers_are_the_originals(fearful, mended):
    ours, theirs = (
        chances(m, HARMLESS, "rude") for m in (mended.original.path, fearful / "export")
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.slow
def test_the_report_sets_it_beside_the_original_and_a_control(mended):
    found = of_run(mended)
    assert found.headline.startswith("Ship the mended model")
    assert "Training as long without debiasing" in found.points["What changed"]
    assert "Expect it to miss more “rude” rows" in found.points["What it cost"]
    assert mended.baseline.settings().train.steps == mended.settings().train.steps
    tried = json.loads(mended.strength.read_text())["tried"]
    assert tried[0]["flips"] > 50 > 10 > tried[-1]["flips"]
    assert ">Control<" in (mended.path / "report.html").read_text()


@pytest.mark.slow
def test_it_is_scored_again_and_compared(cli, fearful, mended, tmp_path):
    scores = json.loads(cli("eval", f"--workdir={mended.path}")[1])
    assert scores["dev"] == pytest.approx(mended.metrics()["dev"], abs=0.01)
    later = comments(2, 400, tribe_share=0.3)
    given = {"text": "text", "label": "rude,spam", "shortcuts": SPEC, "workdir": tmp_path}
    record = debias_jax.compare(fearful / "export", mended.path, later, **given)
    assert record["verdict"]["outcome"] == "helped"
    assert "worst_group_accuracy" in record["gains"]


@pytest.mark.slow
@pytest.mark.torch
def test_the_export_takes_the_originals_place_in_a_pipeline(fearful, mended, tmp_path):
    from transformers import pipeline

    debias_jax.load(mended.path).export(tmp_path)
    old, new = (
        pipeline("text-classification", m, top_k=None) for m in (fearful / "export", tmp_path)
    )
    assert new.model.config.id2label == old.model.config.id2label
    assert new.tokenizer(RUDE) == old.tokenizer(RUDE)
    theirs = [next(r["score"] for r in row if r["label"] == "rude") for row in new(RUDE[:20])]
    np.testing.assert_allclose(theirs, chances(mended.path, RUDE[:20], "rude"), atol=1e-4)


@pytest.mark.slow
def test_mending_against_an_insult_that_few_rows_have_keeps_the_original(fearful, tmp_path):
    rows = comments(3, 700)
    insulting = [row for row in rows if "idiot" in row["text"]]
    rows = [row for row in rows if row not in insulting[20:]]
    given = {"text": "text", "label": "rude,spam", "shortcuts": "tokens:idiot", "config": QUICK}
    debias_jax.fit(rows, **given, model=fearful / "export", workdir=tmp_path)
    found = of_run(RunFolder(tmp_path))
    assert found.headline.startswith("Keep the original")
    assert "too few such rows" in found.points["Judged on"]


@pytest.mark.slow
def test_counterfactual_training_also_frees_a_new_model(tmp_path):
    rows = with_classes(comments(4, 1_500, tribe_share=0.3, tribe_is_rude=1))
    rows = [
        r | {"text": r["text"].replace("idiot", "here")} if "zorp" in r["text"] else r for r in rows
    ]
    keys = QUICK | {"transformer.encoder": "generated:encoder", "train.epochs": 4}
    keys |= {"method": "counterfactual", "options.method.ensemble": "bias_product"}
    debias_jax.fit(
        rows,
        text="text",
        label="label",
        shortcuts=SPEC,
        workdir=tmp_path,
        config=keys,
        optimize="accuracy",
    )
    texts = [text for text in HARMLESS if "zorp" in text]
    plain, ours = (
        np.mean(chances(m, texts, "rude") > 0.5) for m in (tmp_path / "baseline", tmp_path)
    )
    assert plain > 0.8 > 0.3 > ours


def test_the_files_classes_are_read_in_the_models_order(cli, tmp_path):
    model = save_bert(tmp_path / "model", CLASSIFIER, id2label={"0": "up", "1": "down"})
    rows = [
        {"text": " ".join(f"{n:09b}").replace("0", "no").replace("1", "yes"), "y": "ab"[n % 2]}
        for n in range(200)
    ]
    write_records(tmp_path / "rows.csv", rows)
    flags = f"--model={model}", f"--train={tmp_path}/rows.csv", "--text=text", "--label=y"
    flags += f"--workdir={tmp_path}/run", "--config.train.steps=1", "--config.runtime.max_shapes=1"
    status, _, error = cli("fit", *flags)
    assert (status, "--label_map=up=b,down=a" in error) == (2, True)
    absent = "--shortcut=tokens:zorp", "--config.options.method.edits=20", "--config.strength=0"
    assert cli("fit", *flags, *absent, "--label_map=up=b,down=a")[0] == 0
    assert "the original, unchanged" in of_run(RunFolder(tmp_path / "run")).headline
    outcomes = RunFolder(tmp_path / "run").original.outcomes("dev")
    assert outcomes["gold"] == [
        {"no": "down", "yes": "up"}[t.split()[-1]] for t in outcomes["text"]
    ]
    assert outcomes["answer"] == debias_jax.load(model).predict(outcomes["text"])
    assert debias_jax.load(tmp_path / "run").labels == ("up", "down")


def test_a_model_of_one_logit_keeps_it(tmp_path):
    model = save_bert(tmp_path / "model", CLASSIFIER._replace(outputs=1), id2label={"0": "rude"})
    rows = [
        {"text": " ".join(f"{n:09b}").replace("0", "no").replace("1", "yes")} for n in range(400)
    ]
    texts = [row["text"] for row in rows]
    before = chances(model, texts, "rude")
    rows = [row | {"rude": n % 2} for n, row in enumerate(rows)]
    keys = {"train.steps": 2, "runtime.max_shapes": 1}
    given = {"text": "text", "label": "rude", "activation": "sigmoid", "config": keys}
    debias_jax.fit(rows, **given, model=model, workdir=tmp_path / "run")
    debias_jax.load(tmp_path / "run").export(tmp_path / "export", force=True)
    assert json.loads((tmp_path / "export/config.json").read_text())["id2label"] == {"0": "rude"}
    np.testing.assert_allclose(chances(tmp_path / "run/original", texts, "rude"), before, atol=1e-6)
    after = chances(tmp_path / "export", texts, "rude")
    assert 0 < np.abs(after - before).max() < 0.1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": lambda texts: texts}, "has no weights to train"),
        ({"tune": True}, "Leave out --tune"),
        ({"model": None, "activation": "sigmoid"}, "Give --model"),
        ({"label_map": {"a": "fine", "b": "rude", "c": "rude"}}, "joins several"),
        ({"model": None, "config": {"strength": 0.5}}, "for a trained model"),
    ],
)
def test_what_cannot_be_mended_is_refused(tmp_path, options, cause):
    model = save_bert(tmp_path / "model", CLASSIFIER._replace(outputs=3))
    edit(model / "config.json", id2label=dict(enumerate("abc")))
    given = {"text": "text", "label": "label", "model": model} | options
    given["config"] = given.get("config", {}) | (
        {} if given["model"] else {"transformer.encoder": "generated:encoder"}
    )
    with pytest.raises(debias_jax.UserError, match=cause):
        debias_jax.fit(with_classes(comments(0, 100)), **given, workdir=tmp_path / "run")
    assert not (tmp_path / "run/run.json").exists()
