"""Robust QA and TriviaQA-CP, from their configs to their reports."""

import json
import re
import shutil
import tarfile

import numpy as np
import pytest

import debias_jax
from debias_jax.cli.main import main
from debias_jax.config import load_settings
from debias_jax.data.examples import Answer, QAExample
from debias_jax.papers import probes, taggers
from debias_jax.runs.resolve import resolve
from debias_jax.runs.splits import read_corpus

ROBUST = ["--config=robust_qa:demo", "--config.variant=moe_domain", "--config.runtime.max_shapes=1"]
PASSAGE = "It rained all day. Ada built the boat in Oslo. Then she slept."


def read_splits(settings):
    return read_corpus(settings, resolve(settings), None).splits


def load(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def selected(tmp_path_factory):
    """A mixture of experts with a bias product, on the questions that its plain twin found hard."""
    folder = tmp_path_factory.mktemp("robust")
    flags = "--config.method=bias_product", "--config.train.only_unsolved=True"
    assert main([*ROBUST, *flags, f"--workdir={folder}"]) == 0
    return folder


@pytest.mark.slow
def test_the_gate_learns_the_domains_and_averages_are_over_questions(selected):
    metrics, figures = (load(selected / f"baseline/{n}.json") for n in ("metrics", "diagnostics"))
    domains = "forum", "news", "wiki"
    assert list(metrics) == [*domains, "letters", "in_domain", "out_of_domain"]
    assert metrics["in_domain"]["f1"] == pytest.approx(np.mean([metrics[d]["f1"] for d in domains]))
    *each, overall = (figures[name]["domain_accuracy"] for name in (*domains, "in_domain"))
    assert min(each) >= 90
    assert overall == pytest.approx(np.mean(each))


@pytest.mark.slow
def test_selection_drops_and_counts_what_a_probe_solves(selected):
    kept, whole = (
        load(f / "run.json")["inputs"]["train"] for f in (selected, selected / "baseline")
    )
    (dropped,) = kept["remarks"].values()
    assert 0 < len(dropped) == whole["rows"] - kept["rows"]


@pytest.mark.slow
def test_the_analysis_joins_the_report(cli, selected):
    status, output, _ = cli("analyze", f"--workdir={selected}/baseline", "--max_examples=30")
    news = load(selected / "baseline/analysis.json")["sets"]["news"]
    assert (status, len(news["points"]), news["probes"]["question_word"]["candidates"]) == (
        0,
        30,
        30,
    )
    assert 0 < news["probes"]["most_similar_sentence"]["candidates"] < 30
    page = (selected / "baseline/report.html").read_text()
    assert all(part in page for part in ("Mean expert weights", "t-SNE", "Candidates for each"))
    assert "empty question" in output


@pytest.mark.slow
def test_a_model_that_transformers_lacks_still_exports(selected, tmp_path):
    model, inputs = (
        debias_jax.load(selected),
        [("Where?", "Guess what: Ada sold the boat in Lima.")],
    )
    model.export(tmp_path)
    assert not (tmp_path / "config.json").exists()
    assert debias_jax.load(tmp_path).predict(inputs) == model.predict(inputs)


@pytest.mark.parametrize(
    ("variant", "weights"),
    [
        ("moe_base", (0, 0, 0.1)),
        ("moe_domain", (1, 0, 0)),
        ("moe_adversarial", (0, 0.01, 0.1)),
        ("adversarial", (0, 0.01, 0)),
    ],
)
def test_each_variant_has_the_reports_losses(variant, weights):
    method = resolve(load_settings("robust_qa", {"variant": variant})).method
    means = {"loss": 0, "domain_loss": 1, "adversarial_loss": 10, "importance": np.float32([1, 0])}
    assert method.objective((), means)[0] == pytest.approx(np.dot(weights, [1, 10, 1]))
    assert (method.adversary is not None) == (variant == "adversarial")


@pytest.mark.slow
def test_the_importance_loss_evens_out_the_experts(cli, tmp_path):
    def imbalance(weight):
        flags = "--config.variant=moe_base", f"--config.domains.importance_weight={weight}"
        assert cli(*ROBUST[::2], *flags, f"--workdir={tmp_path}/{weight}")[0] == 0
        return np.mean(load(tmp_path / f"{weight}/curves.json")["train/importance_loss"], axis=0)[1]

    assert imbalance(1) < 0.1
    assert imbalance(0) > 1


def test_the_probes_cut_questions_down():
    asked = QAExample("a", "And where was the boat built?", PASSAGE, (Answer("Oslo", 41),))
    misled = asked._replace(question="Name what it rained on all day.")
    assert [
        e.question for e in probes.question_word([asked, asked._replace(question="Name it.")])
    ] == ["where"]
    (kept,) = probes.most_similar_sentence([asked, misled], "generated:vectors:64")
    assert (kept.passage, kept.accepted) == ("Ada built the boat in Oslo.", ("Oslo",))


def test_training_sets_are_capped_and_share_no_passage_with_a_scored_set(write_squad):
    rows = [(str(n), "?", f"x {n}", [("x", 0)]) for n in range(9)]
    files = {"train_a": rows[:6], "train_b": rows[6:], "a": rows[:1]}
    keys = {f"data.{name}": str(write_squad(own, name)) for name, own in files.items()}
    keys |= dict.fromkeys(f"data.{split}" for split in ("train", "dev", "add_sent", "add_one_sent"))
    train = read_splits(load_settings("squad_adv", keys | {"train.max_examples": 4}))["train"]
    assert [example.group for example in train.examples] == [*"aaaabbb"]
    assert list(train.parts["a"]["remarks"].values()) == [["0"]]


@pytest.mark.parametrize("kind", ["person", "location"])
def test_the_held_out_type_is_only_in_the_shifted_set(kind):
    splits = read_splits(load_settings("triviaqa_cp:demo", {"variant": kind}))
    types = {name: {example.group for example in split.examples} for name, split in splits.items()}
    assert types["ood"] == {kind}
    assert types["train"] == types["dev"] == {"person", "location", "other"} - {kind}


@pytest.mark.slow
def test_the_methods_without_a_gate_run_on_triviaqa_cp(cli, tmp_path):
    """The recorded curves have the gate."""
    flags = "--config=triviaqa_cp:demo", "--config.train.steps=3", "--config.runtime.max_shapes=1"
    assert cli("sweep", *flags, "--methods=reweight,bias_product", f"--workdir={tmp_path}")[0] == 0
    assert len(load(tmp_path / "sweep.json")["finished"]) == 2


@pytest.mark.data
def test_the_builder_writes_what_the_reader_reads(cli, data_dir, tmp_path):
    from debias_jax.data.loading import read_questions, read_split

    with tarfile.open(data_dir / "triviaqa/triviaqa-sample.tgz") as archive:
        archive.extractall(tmp_path / "rc", filter="data")
    lost = load(tmp_path / "rc/qa/web-dev.json")["Data"][-1]["SearchResults"][0]["Filename"]
    (tmp_path / "rc/evidence/web" / lost).unlink()
    packed = shutil.make_archive(tmp_path / "rc", "tar", tmp_path / "rc")
    flags = f"--input={packed}", "--vectors=generated:vectors:32"
    status, output, error = cli(
        "build_triviaqa_cp", *flags, f"--output={tmp_path}", f"--data_dir={data_dir}"
    )
    assert status == 0
    assert "also test questions" in error
    assert f"1 evidence file(s) are missing: web/{lost}" in error
    assert "Distantly supervised" in output
    for split in ("Train", "Dev"):
        release = load(tmp_path / f"{split.lower()}.json")
        assert (release["Split"], release["Version"]) == (split, 1.0)
        assert all(record["Document"]["Filename"] for record in release["Data"])
    examples = read_split(read_questions, f"{tmp_path}/dev.json", None).examples
    assert all(example.answers for example in examples)
    assert (examples[0].id, examples[0].group) == ("tc_2", "person")


@pytest.mark.slow
@pytest.mark.data
@pytest.mark.hub
def test_the_builder_types_real_questions_and_passes_ninety_on_trec(cli, data_dir, tmp_path):
    flags = [f"--input={data_dir}/triviaqa/wikipedia-dev-short-passages.json.gz"]
    flags += ["--vectors=hub:sentence-transformers/all-MiniLM-L6-v2", f"--data_dir={data_dir}"]
    _, output, error = cli("build_triviaqa_cp", *flags, f"--output={tmp_path}")
    assert float(re.search(r"^Supervised +([\d.]+)", output, re.M)[1]) >= 90
    assert "11 labelled question(s) are also test questions" in error
    assert sum(len(load(tmp_path / f"{name}.json")["Data"]) for name in ("train", "dev")) == 4_769


@pytest.mark.hub
def test_a_hub_reader_finds_an_answer_in_a_later_window():
    model = debias_jax.load("distilbert/distilbert-base-cased-distilled-squad")
    assert model.predict([("Where did Ada build it?", "It rained. " * 150 + PASSAGE)]) == ["Oslo"]


@pytest.mark.hub
@pytest.mark.torch
def test_sentence_vectors_match_pytorch():
    from transformers import AutoModel, AutoTokenizer

    name, sentences = "sentence-transformers/all-MiniLM-L6-v2", [PASSAGE, "Short."]
    model, tokenizer = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    means = [
        model(**tokenizer(s, return_tensors="pt"))[0][0].mean(0).detach().numpy() for s in sentences
    ]
    expected = means / np.linalg.norm(means, axis=1, keepdims=True)
    np.testing.assert_allclose(taggers.sentence_vectors(name, sentences), expected, atol=1e-5)
