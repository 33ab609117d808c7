"""`audit` with a model, or with a column of its predictions."""

import json
import re

import pytest

import debias_jax
from debias_jax.data.examples import TextExample
from debias_jax.data.seen_rows import SeenRows
from debias_jax.runs.opening import FunctionModel
from tests.auditing.signed_reviews import (
    COLUMNS,
    LATER,
    SHOPS_SPEC,
    TRAIN,
    finding,
    phrases,
)

pytestmark = pytest.mark.usefixtures("no_bars")


def by_word(word):
    return lambda texts: ["good" if word in text else "bad" for text in texts]


def test_a_column_of_predictions_is_scored_and_is_no_shortcut(tmp_path):
    rows = [row | {"guess": "Good" if "zorp" in row["review"] else "BAD"} for row in TRAIN]
    audit = debias_jax.audit(
        rows, **COLUMNS, shortcuts="tokens:zorp", predictions="guess", workdir=tmp_path
    )
    assert "column:guess" not in [trial["spec"] for trial in audit["shortcuts"]]
    assert [side["score"] for side in finding(audit, "tokens:zorp")["model"].values()] == [100, 0]


def test_predictions_are_never_matched_by_their_score(audit_command):
    rows = [row | {"guess": "no way" if "zorp" in row["review"] else "sure"} for row in TRAIN]
    printed = audit_command("--predictions=guess", rows=rows)[1]
    assert "It has no score" in printed
    assert "--label_map=no way=bad,sure=good" in printed
    printed = audit_command("--predictions=guess", "--label_map=no way=bad,sure=good", rows=rows)[1]
    assert re.search(r"Its accuracy is \d\.\d on 400 rows", printed)


def test_flips_are_counted_on_raw_answers_even_without_a_score(tmp_path):
    def by_shop(texts):
        return ["A" if "zorp" in text else "B" for text in texts]

    audit = debias_jax.audit(
        TRAIN, **COLUMNS, shortcuts=SHOPS_SPEC, model=by_shop, workdir=tmp_path
    )
    assert "model_score" not in audit
    assert audit["stress_sets"][0]["model"]["flips"]["edited"] == 100
    assert "--label_map=A=good,B=bad" in (tmp_path / "report.html").read_text()


def test_a_constant_model_is_called_constant(tmp_path):
    audit = debias_jax.audit(TRAIN, **COLUMNS, model=by_word("nowhere"), workdir=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert audit["model_constant"] == "bad"
    assert ("The model is constant" in page, "no sign" in page) == (True, False)


@pytest.mark.parametrize(("word", "score", "advised"), [("zorp", 50, True), ("superb", 80, False)])
def test_a_model_is_scored_on_the_test_file_and_advised_by_its_flips(
    tmp_path, word, score, advised
):
    audit = debias_jax.audit(TRAIN, **COLUMNS, test=LATER, model=by_word(word), workdir=tmp_path)
    assert audit["model_score"]["source"] == audit["test"]
    assert audit["model_score"]["score"] == pytest.approx(score, abs=6)
    assert [set(phrases(spec)) for spec in audit["breaking"]] == [{"zorp", "quib"}]
    assert audit["recommended"] == (audit["breaking"] if advised else [])


def test_a_word_that_predicts_nothing_is_recommended_if_the_model_flips_on_it(tmp_path):
    audit = debias_jax.audit(
        TRAIN, **COLUMNS, test=LATER, shortcuts="tokens:box", model=by_word("box"), workdir=tmp_path
    )
    assert audit["recommended"] == ["tokens:box"]


@pytest.mark.parametrize(("word", "flips"), [("zorp", 100), ("superb", 0)])
def test_only_a_model_that_leans_on_a_shortcut_flips_with_it(tmp_path, word, flips):
    audit = debias_jax.audit(
        TRAIN, **COLUMNS, shortcuts="tokens:zorp,quib", model=by_word(word), workdir=tmp_path
    )
    measured = audit["stress_sets"][0]["model"]
    assert measured["flips"] == {"edited": flips, "neutral": pytest.approx(0, abs=5)}
    assert bool(measured["examples"]) == bool(flips)
    page = (tmp_path / "report.html").read_text()
    assert "may also change the true label" in page
    assert (">no sign<" if not flips else ">yes<") in page


@pytest.mark.torch
def test_a_pytorch_module_is_refused_with_a_remedy(tmp_path):
    import torch

    with pytest.raises(debias_jax.UserError, match="save_pretrained"):
        debias_jax.audit(TRAIN, **COLUMNS, model=torch.nn.Linear(1, 2), workdir=tmp_path)


@pytest.mark.hub
def test_a_published_classifier_leans_on_sentiment_and_not_on_the_shop(audit_command, tmp_path):
    model = "--model=distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    own = "--shortcut=tokens:superb,awful", "--shortcut=tokens:zorp,quib"
    printed = audit_command(model, *own, "--max_examples=20", "--max_calls=0")[1]
    assert "NEGATIVE = bad, POSITIVE = good" in printed
    sentiment, shop = json.loads((tmp_path / "audit/audit.json").read_text())["stress_sets"][:2]
    assert sentiment["model"]["flips"]["edited"] > 70 > 20 > shop["model"]["flips"]["edited"]


def test_a_reader_that_matches_words_falls_for_the_distractors(write_squad, tmp_path):
    def last_match(pairs):
        for question, passage in pairs:
            verb = question.split()[1]
            yield [s for s in passage.split(". ") if verb in s][-1].split()[0]

    rows = [
        (str(n), f"Who v{n}x Town{n}?", f"Al{n} v{n}x Town{n}. It rained.", [(f"Al{n}", 0)])
        for n in range(20)
    ]
    audit = debias_jax.audit(write_squad(rows), model=last_match, workdir=tmp_path)
    measured = {entry["spec"]: entry["model"] for entry in audit["stress_sets"]}
    assert measured["tfidf"]["scores"] == {"original": 100, "edited": 0, "neutral": 100}
    assert measured["tfidf"]["examples"][0]["original"] == " | ".join(rows[0][1:3])
    assert measured["position"]["flips"] == {"edited": 0, "neutral": 0}


@pytest.mark.data
@pytest.mark.hub
def test_distractors_lower_a_published_readers_f1(data_dir, tmp_path):
    reader = "distilbert/distilbert-base-cased-distilled-squad"
    questions = f"{data_dir}/squad/dev-v1.1.json.gz[:10%]"
    audit = debias_jax.audit(questions, model=reader, max_examples=25, workdir=tmp_path)
    scores = {entry["spec"]: entry["model"]["scores"] for entry in audit["stress_sets"]}["tfidf"]
    assert scores["edited"] < min(scores["original"], scores["neutral"]) - 10


def test_a_model_is_never_scored_on_rows_that_it_was_trained_on(tmp_path):
    memorised = {row["review"]: row["mood"] for row in TRAIN[:300]}
    seen = SeenRows.of(TextExample("", (text,)) for text in memorised)

    def recall(texts):
        return [memorised.get(text, "bad") for text in texts]

    model = FunctionModel("memory", {"source": "memory"}, (), None, recall, seen)
    audit = debias_jax.audit(TRAIN, **COLUMNS, model=model, max_examples=10, workdir=tmp_path)
    assert (audit["model_rows"]["seen"], audit["model_score"]["rows"]) == (300, 100)
    assert audit["model_score"]["score"] == pytest.approx(50, abs=12)
    assert audit["model_origin"] == {"source": "memory"}
