import base64
import collections
import json
import shutil
import tracemalloc

import numpy as np
import pytest

from debias_jax.data import changing_priors, region_store
from debias_jax.data.examples import VisualExample
from debias_jax.data.formats import easy_vqa, vqa
from debias_jax.data.formats.vqa import common_answers, soft_scores
from debias_jax.data.generated import generate
from debias_jax.data.loading import read_split, read_visual_questions
from debias_jax.errors import UserError
from debias_jax.metrics.vqa import score_answer
from debias_jax.parts import Corpus, Split
from debias_jax.shortcuts.frequencies import QuestionTypeBias

SCENES = generate("vqa", "generated:scenes:all").examples


def write_tsv(path, features):
    def row(number, array):
        cells = [str(number), "640", "480", str(len(array)), "", base64.b64encode(array).decode()]
        return "\t".join(cells).encode() + b"\r\n"

    path.write_bytes(b"".join(row(*pair) for pair in enumerate(features)))
    return str(path)


@pytest.mark.parametrize(
    ("prediction", "votes", "score"),
    [
        ("Two.", ["2"] * 2 + ["3"] * 8, 0.6),
        ("a t-shirt", ["t shirt"] * 9 + ["top"], 1),
        ("1,000", ["1000"] * 3 + ["many"] * 7, 0.9),
        ("dont", ["don't"] + ["no"] * 9, 0.3),
        ("Yes", ["yes"] * 10, 0),  # The official script normalises only if the votes differ.
    ],
)
def test_answers_are_scored_as_officially(prediction, votes, score):
    assert score_answer(prediction, votes) == pytest.approx(score)


def test_files_are_joined_by_question_id(tmp_path):
    vqa.write(tmp_path, "set", SCENES[:5])
    annotations = json.loads((tmp_path / "set_annotations.json").read_text())
    (tmp_path / "set_annotations.json").write_text(json.dumps({"annotations": annotations[::-1]}))
    assert (
        read_split(read_visual_questions, f"{tmp_path}/set_questions.json", None).examples
        == SCENES[:5]
    )
    (tmp_path / "set_annotations.json").write_text(json.dumps(annotations[1:]))
    with pytest.raises(UserError, match=r"no annotation \(0\)"):
        read_split(read_visual_questions, f"{tmp_path}/set_questions.json", None)


def test_a_question_takes_its_longest_prefix_as_its_type():
    questions = "What is the time?", "What island?", "Whatever?"
    typed = vqa.with_types([VisualExample("", q, "") for q in questions], ["what", "what is"])
    assert [example.question_type for example in typed] == ["what is", "what", vqa.NO_TYPE]


def test_the_bias_is_each_types_mean_soft_score():
    rows = [("a", "xxxxxy"), ("a", "xxyyyz"), ("b", "yyyy")]
    examples = [VisualExample("", "", "", tuple(votes), votes[0], kind) for kind, votes in rows]
    assert common_answers(examples, 2) == ("x",)
    unseen = examples[0]._replace(question_type="new")
    splits = {"train": Split("", examples), "dev": Split("", [*examples[1:], unseen])}
    bias = QuestionTypeBias().fit_predict(Corpus(splits, ("x", "y")))["dev"]
    np.testing.assert_allclose(np.exp(bias[0]), [[0.8, 0.2], [0.6, 0.4]], 1e-5)
    np.testing.assert_allclose(np.exp(bias[1]), [[0, 1], [1, 0]])
    np.testing.assert_allclose(np.exp(bias[2][:, 0]), [1.6 / 3, 2.2 / 3], 1e-5)


def test_a_resplit_keeps_images_apart_and_changes_each_types_usual_answer():
    splits = changing_priors.resplit(SCENES)
    images = [{example.image for example in own} for own in splits.values()]
    assert len(set().union(*images)) == sum(map(len, images))
    for kind in {example.question_type for example in SCENES}:
        train, ood = (
            collections.Counter(e.answer for e in splits[name] if e.question_type == kind)
            for name in ("train", "ood")
        )
        assert train.keys() == ood.keys()
        assert ood[max(train, key=train.get)] < ood.total() / 5
    assert changing_priors.resplit(SCENES, seed=1)["ood"] != splits["ood"]


def test_a_conversion_resumes_without_decoding_again(tmp_path):
    features, decoded = np.random.default_rng(0).random((6, 2, 3), np.float32), []

    def images(stop):
        for number, array in enumerate(features):
            if number == stop:
                raise KeyboardInterrupt
            yield str(number), lambda n=number, a=array: decoded.append(n) or a

    with pytest.raises(KeyboardInterrupt):
        region_store.convert(images(4), tmp_path, "")
    with (tmp_path / "features").open("ab") as stream:
        stream.write(b"half")
    decoded.clear()
    region_store.convert(images(None), tmp_path, "")
    assert decoded == [0, 4, 5]  # The first gives the shape.
    assert (tmp_path / "features").read_bytes() == features.tobytes()


def test_memory_does_not_grow_with_the_images_and_a_missing_one_is_named(tmp_path):
    peaks = []
    for count in (200, 2_000):
        features = np.random.default_rng(0).random((count, 4, 2048), np.float32)
        source = write_tsv(tmp_path / f"{count}.tsv", features)
        tracemalloc.start()
        store = region_store.load(source, None)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 0.02 * features.nbytes
    assert np.array_equal(
        store.features[store.find([VisualExample("q", "", "77")])], features[77:78]
    )
    with pytest.raises(UserError, match="image 5000 of question q"):
        store.find([VisualExample("q", "", "5000")])


def test_a_cut_off_feature_file_names_its_line(tmp_path):
    path = tmp_path / "cut.tsv"
    write_tsv(path, np.ones((2, 2, 30), np.float32))
    path.write_bytes(path.read_bytes()[:-21])
    with pytest.raises(UserError, match="line 2"):
        region_store.load(str(path), None)


@pytest.mark.slow
def test_a_resplit_trains_and_its_features_can_be_replaced_only_to_predict(cli, tmp_path):
    count, random = 1 + max(int(e.image) for e in SCENES), np.random.default_rng(0)
    own, other, wide = (
        write_tsv(tmp_path / f"{name}.tsv", random.random((count, 2, width), np.float32))
        for name, width in (("own", 3), ("other", 3), ("wide", 4))
    )
    assert cli("resplit", "--input=generated:scenes:all", f"--output={tmp_path}/set")[0] == 0
    keys = {f"data.{s}": f"{tmp_path}/set/{s}_questions.json" for s in ("train", "dev", "ood")}
    keys |= {"vqa.features": own, "train.steps": 2}
    run = f"--workdir={tmp_path}/run"
    train = "--config=vqa_cp:demo", run, *(f"--config.{k}={v}" for k, v in keys.items())
    assert cli(*train)[0] == 0

    shutil.copyfile(other, own)
    assert "own.tsv has changed since" in cli(*train)[2]
    (tmp_path / "own.tsv").unlink()
    predict = "predict", run, f"--input={keys['data.ood']}", f"--output={tmp_path}/answers.json"
    assert cli(*predict, f"--features={other}")[0] == 0
    assert "4 numbers for a region" in cli(*predict, f"--features={wide}")[2]


def test_easy_vqas_last_region_is_the_drawn_shape():
    assert len(easy_vqa.read().examples) == 48_248
    key, decode = next(easy_vqa.images())
    ink = np.abs(decode()[:, :-4]).mean(axis=1)
    assert key == "train/0"
    assert ink[-1] > 2 * ink[0]


@pytest.mark.data
def test_the_real_questions_give_a_vocabulary_and_a_bias(data_dir):
    examples = read_split(
        read_visual_questions, f"{data_dir}/vqa/train_questions.json.gz", data_dir
    ).examples
    answers = common_answers(examples, 9)
    bias = QuestionTypeBias().fit_predict(Corpus({"train": Split("", examples)}, answers))["train"]
    types = [example.question_type for example in examples]
    assert (len(examples), len(set(types))) == (48_061, 65)
    assert soft_scores(examples, answers).max(axis=1).mean() > 0.75
    assert answers[bias[types.index("what sport is")][:, 0].argmax()] == "tennis"
    genuine = f"{data_dir}/formats/v2_OpenEnded_mscoco_train2014_questions.json.gz"
    assert read_split(read_visual_questions, genuine, data_dir).examples[0].answer == "net"
