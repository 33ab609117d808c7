"""Every kind of model is opened one way, and scored in the file's own labels."""

import csv
import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import debias_jax
from debias_jax.data.examples import MultiLabelExample, Split, TextExample
from debias_jax.data.formats.columns import Columns
from debias_jax.data.labels import AmbiguousLabels
from debias_jax.models import pretrained
from debias_jax.runs.opening import open_model
from debias_jax.storage import hub
from debias_jax.tables.writing import write_records

WORDS = ["awful", "poor", "fine", "good", "superb"]
SIZES = {"vocab_size": 10, "max_position_embeddings": 24, "num_hidden_layers": 1}
SIZES |= {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 2}


def save(folder, labels, purpose="SequenceClassification", **changes):
    """A BERT whose output k is high if a text has word k, and low if not."""
    names = [f"LABEL_{k}" for k in range(labels)] if isinstance(labels, int) else labels
    config = {"model_type": "bert", "architectures": [f"BertFor{purpose}"]} | SIZES
    folder = folder / "model"
    folder.mkdir()
    config |= {"id2label": dict(enumerate(names))} | changes
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.txt").write_text(
        "\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])
    )
    sizes = pretrained.encoder_config(hub.find(str(folder)).config, "x")
    weights = {}
    for _, name, shape in pretrained.weight_names(sizes, pretrained.Head(purpose, len(names))):
        weights[name] = np.full(shape, name.endswith("LayerNorm.weight"), np.float32)
        if name.endswith(("value.weight", "attention.output.dense.weight", "pooler.dense.weight")):
            weights[name] = 9 * np.eye(8, dtype=np.float32)
    weights["bert.embeddings.word_embeddings.weight"][5:] = np.eye(5, 8)
    if "classifier.weight" in weights:
        weights["classifier.weight"] = 9 * np.eye(len(names), 8, dtype=np.float32)
    save_file(weights, folder / "model.safetensors")
    return folder


@pytest.fixture
def evaluate(cli, tmp_path):
    def run(model, rows, *flags):
        write_records(tmp_path / "rows.csv", rows * 10)
        status, output, error = cli(
            "eval", f"--model={model}", f"--input={tmp_path}/rows.csv", *flags
        )
        return json.loads(output)["input"] if status == 0 else error

    return run


def rows(*labels):
    return [{"text": word, "label": label} for word, label in zip(WORDS, labels, strict=False)]


def split(*labels):
    pairs = enumerate(zip(WORDS, labels, strict=False))
    return Split("file", [TextExample(str(n), (word,), label) for n, (word, label) in pairs])


def problem(model, file, **options):
    (found,) = open_model(model, **options).problems(file, Columns(("text",), "label"))
    return found


@pytest.mark.parametrize("labels", [(1, 2, 3, 4, 5), (-1, 0, 1)])
def test_a_perfect_model_scores_100_however_the_file_numbers_its_classes(
    evaluate, tmp_path, labels
):
    assert evaluate(save(tmp_path, len(labels)), rows(*labels))["accuracy"] == 100


@pytest.mark.parametrize("flags", [[], ["--text=premise,hypothesis"]])
def test_an_entailment_model_is_matched_by_its_names_and_never_by_its_score(
    evaluate, tmp_path, flags
):
    pairs = [{"premise": w, "hypothesis": w, "label": 2 - k} for k, w in enumerate(WORDS[:3])]
    model = save(tmp_path, ["CONTRADICTION", "NEUTRAL", "ENTAILMENT"])
    assert evaluate(model, pairs, *flags)["accuracy"] == 100
    (tmp_path / "unnamed").mkdir()
    model = save(tmp_path / "unnamed", 3)
    offered = [
        line.strip() for line in evaluate(model, pairs, *flags).splitlines() if "  --" in line
    ]
    assert len(offered) == 6
    (right,) = (flag for flag in offered if flag.endswith(("=1,LABEL_2=0", "l,LABEL_2=entailment")))
    assert evaluate(model, pairs, *flags, right)["accuracy"] == 100


def test_a_model_that_is_mostly_wrong_is_not_turned_round():
    def model(texts):
        return [[0.1, 0.9] if text == "awful" else [0.9, 0.1] for text in texts]

    assert not problem(model, split("0", "1")).is_right.any()
    with pytest.raises(AmbiguousLabels):
        problem(model, split("bad", "good"))


@pytest.mark.parametrize(
    "output",
    [
        lambda p: np.array([1 - p, p]),
        lambda p: np.log([1 - p, p]),
        lambda p: [0, np.log(p / (1 - p))],
        lambda p: p,
        lambda p: [p],
        lambda p: {"LABEL_1": p, "LABEL_0": 1 - p},
        lambda p: {"label": f"LABEL_{round(p)}", "score": max(p, 1 - p)},
        lambda p: {"label": "LABEL_0", "score": p},
        lambda p: [{"label": "LABEL_1", "score": p}, {"label": "LABEL_0", "score": 1 - p}],
    ],
)
def test_a_functions_scores_are_read_in_any_usual_form(output):
    found = problem(
        lambda texts: [output(0.2 if t == "awful" else 0.7) for t in texts], split("1", "2")
    )
    assert found.is_right.all()
    assert found.probabilities == pytest.approx(np.array([[0.8, 0.2], [0.3, 0.7]]))


def test_predict_proba_has_the_names_of_its_classes():
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(WORDS[:2], ["spam", "ham"])
    assert problem(model.predict_proba, split("spam", "ham")).is_right.all()
    assert problem(model, split("spam", "ham")).is_right.all()


@pytest.mark.parametrize(
    "outputs", ["good", ["good"], [None, None], [[0.5, np.nan]] * 2, [7.5] * 2]
)
def test_outputs_that_cannot_be_read_are_refused(outputs):
    with pytest.raises(debias_jax.UserError, match="The model gave"):
        problem(lambda texts: outputs, split("bad", "good"))


FLAGS = [
    {"text": "awful", "toxic": 1, "insult": 0},
    {"text": "poor", "toxic": 0, "insult": 1},
    {"text": "awful poor", "toxic": 1, "insult": 1},
    {"text": "superb", "toxic": 0, "insult": 0},
]


def test_one_logit_is_a_label_that_applies_or_not(evaluate, tmp_path):
    assert evaluate(save(tmp_path, 1), FLAGS, "--label=toxic")["accuracy"] == 100


@pytest.mark.parametrize("label", [["--label=toxic"], ["--label=insult,toxic"]])
def test_several_labels_that_the_config_does_not_mark_need_the_activation(
    evaluate, tmp_path, label
):
    model = save(tmp_path, ["toxic", "insult"])
    assert "--activation=sigmoid" in evaluate(model, FLAGS, *label)
    assert evaluate(model, FLAGS, *label, "--activation=sigmoid")["accuracy"] == 100


@pytest.mark.parametrize("other", ["non-toxic", "normal"])
def test_two_classes_meet_the_one_of_several_labels_that_they_name(evaluate, tmp_path, other):
    model = save(tmp_path, ["toxic", "insult"], problem_type="multi_label_classification")
    records = [{"text": row["text"], "label": [other, "Toxic"][row["toxic"]]} for row in FLAGS]
    assert evaluate(model, records)["accuracy"] == 100


def test_a_model_of_several_labels_predicts_each_probability(cli, tmp_path):
    model = save(tmp_path, ["toxic", "insult"], problem_type="multi_label_classification")
    texts = [row["text"] for row in FLAGS]
    assert debias_jax.load(model).predict(texts) == [["toxic"], ["insult"], ["toxic", "insult"], []]
    write_records(tmp_path / "in.csv", [{"text": text} for text in texts])
    cli("predict", f"--model={model}", f"--input={tmp_path}/in.csv", f"--output={tmp_path}/out.csv")
    written = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [round(float(row["probability_insult"])) for row in written] == [0, 1, 1, 0]
    with pytest.raises(debias_jax.UserError, match="trained with a sigmoid"):
        debias_jax.load(model, activation="softmax")


@pytest.mark.torch
@pytest.mark.parametrize("options", [{}, {"top_k": None}])
def test_a_pipeline_is_read_as_its_checkpoint_is(tmp_path, options):
    from transformers import pipeline

    folder, columns = save(tmp_path, ["bad", "good", "neutral"]), Columns(("a", "b"), "label")
    pairs = Split(
        "file", [TextExample(w, ("superb", w), y) for w, y in [("awful", "bad"), ("poor", "good")]]
    )
    (theirs,) = open_model(pipeline("text-classification", folder, **options)).problems(
        pairs, columns
    )
    (ours,) = open_model(folder).problems(pairs, columns)
    assert theirs.is_right.all()
    assert theirs.probabilities == pytest.approx(ours.probabilities, abs=1e-4)


@pytest.mark.torch
def test_a_pipeline_with_one_logit_is_read_by_its_score(tmp_path):
    from transformers import pipeline

    model = open_model(pipeline("text-classification", save(tmp_path, 1)))
    examples = [MultiLabelExample("1", ("awful",), ("toxic",)), MultiLabelExample("2", ("fine",))]
    (found,) = model.problems(Split("file", examples, label_names=("toxic",)), Columns())
    assert found.answers.tolist() == [1, 0]


def test_a_classifier_takes_texts_or_pairs_under_its_own_labels(tmp_path):
    model = debias_jax.load(save(tmp_path, ["Sad", "Glad"]))
    assert model.labels == ("Sad", "Glad")
    assert model.predict(["Awful.", "poor " * 99]) == ["Sad", "Glad"]
    assert model.predict([("a", "poor")]) == ["Glad"]
    with pytest.raises(debias_jax.UserError, match="Input 1"):
        model.predict(["No.", ("No", "a")])


def test_a_frame_with_a_missing_text_is_refused_as_a_list_is(tmp_path):
    import pandas

    with pytest.raises(debias_jax.UserError, match="text"):
        debias_jax.load(save(tmp_path, 2)).predict(pandas.DataFrame({"text": ["fine", None]}))


def test_a_reader_with_few_positions_reads_a_long_passage(tmp_path):
    model = debias_jax.load(save(tmp_path, 2, "QuestionAnswering"))
    (answer,) = model.predict([("Fine?", "good poor " * 40)])
    assert answer
    assert answer in "good poor " * 40


def test_a_reader_that_always_answers_misses_every_unanswerable_question(cli, tmp_path):
    questions = [
        {"id": "a", "question": "Fine?", "answers": [{"text": "good", "answer_start": 0}]},
        {"id": "b", "question": "Poor?", "answers": [], "is_impossible": True},
    ]
    paragraphs = [{"context": "good", "qas": questions}]
    (tmp_path / "v2.json").write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
    model = save(tmp_path, 2, "QuestionAnswering")
    scores = json.loads(cli("eval", f"--model={model}", f"--input={tmp_path}/v2.json")[1])["input"]
    assert (scores["f1"], scores["answerable_f1"], scores["unanswerable_f1"]) == (50, 100, 0)
