"""Readers that abstain, that divide by a bias, and that start from a trained one."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import debias_jax
from debias_jax.config import load_settings
from debias_jax.data.generated import generate
from debias_jax.reports.verdict import of_run
from debias_jax.runs.reading_rule import best_threshold
from debias_jax.runs.run_folder import RunFolder
from debias_jax.shortcuts.tfidf import TfidfBias
from debias_jax.sweeps.plan import Plan

TINY = {"transformer.encoder": "generated:encoder", "train.learning_rate": 3e-3}
TINY |= {"train.epochs": 3, "runtime.max_shapes": 1}


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(-1, 1)), min_size=1, max_size=8))
def test_no_threshold_gains_more_than_the_best(rows):
    def total(threshold):
        return sum(gain for doubt, gain in rows if doubt <= threshold)

    assert total(best_threshold(*zip(*rows, strict=True))) == max(map(total, range(-4, 4)))


@pytest.mark.parametrize("filtered", [True, False])
def test_a_stored_bias_predicts_the_same_and_holds_no_word(filtered):
    examples = generate("spans", "generated:facts:train").examples[:200]
    fitted = TfidfBias.fit(examples, filtered=filtered)
    stored = json.dumps(fitted.record())
    again = TfidfBias.from_record(TfidfBias.from_record(json.loads(stored)).record())
    np.testing.assert_allclose(again.predict(examples).values, fitted.predict(examples).values)
    assert "painted" in fitted.vectorizer.vocabulary_
    assert "painted" not in stored


def questions(count, start=0):
    """Who found a thing. Two in five passages name no one."""
    names, things = ["Ada", "Boris", "Chen", "Dara"], ["clock", "boat", "mural", "tower", "violin"]
    for n, (name, thing) in zip(
        range(start, start + count), itertools.cycle(itertools.product(names, things))
    ):
        is_named = n % 5 < 3 if n % 2 else n % 5 > 1
        passage = f"On day {' '.join(str(n))} {name if is_named else 'nobody'} found a {thing}."
        answers = [{"text": name, "answer_start": passage.find(name)}] if is_named else []
        yield {"id": f"q{n}", "question": "Who found it?", "context": passage, "answers": answers}


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="module")
def abstainer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("abstainer")
    files = {"train": questions(1_500), "dev": questions(100, 2_000)}
    files = {name: write(folder / f"{name}.jsonl", rows) for name, rows in files.items()}
    debias_jax.fit(**files, workdir=folder / "run", config=TINY)
    debias_jax.load(folder / "run").export(folder / "export")
    return folder


@pytest.mark.slow
def test_a_reader_learns_to_abstain_and_its_export_does_too(abstainer):
    scores = RunFolder(abstainer / "run").metrics()["dev"]
    assert (scores["answerable_f1"], scores["unanswerable_f1"]) == (100, 100)
    rows = list(questions(10, 3_000))
    answers = debias_jax.load(abstainer / "export").predict(
        [(r["question"], r["context"]) for r in rows]
    )
    assert answers == [row["answers"][0]["text"] if row["answers"] else "" for row in rows]
    assert "It gives no answer if the log-odds" in (abstainer / "export/README.md").read_text()


@pytest.mark.slow
def test_compare_sees_that_a_reader_differs_only_in_its_threshold(abstainer, tmp_path):
    model, rows = abstainer / "export", write(tmp_path / "later.jsonl", questions(100, 4_000))
    bold = debias_jax.load(model, no_answer_threshold=1e3)
    record = debias_jax.compare(bold, model, rows, workdir=tmp_path / "comparison")
    assert record["changes"]["unanswerable"]["before"] == 0
    assert record["verdict"]["outcome"] == "only_the_threshold_moved"


@pytest.mark.slow
def test_a_checkpoint_abstains_if_it_is_told_to_or_the_scored_file_calls_for_it(
    cli, abstainer, tmp_path
):
    for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        (tmp_path / name).symlink_to(abstainer / "export" / name)
    pair = [("Who found it?", "On day 7 nobody found a boat.")]
    assert debias_jax.load(tmp_path).predict(pair) != [""]
    assert debias_jax.load(tmp_path, no_answer_threshold=0).predict(pair) == [""]
    printed = cli("eval", f"--model={tmp_path}", f"--input={abstainer}/dev.jsonl")[1]
    assert json.loads(printed)["input"]["f1"] == 100
    audit = debias_jax.audit(
        abstainer / "dev.jsonl", model=tmp_path, workdir=tmp_path / "audit", max_examples=20
    )
    assert audit["model_abstains"] == {"unanswerable": 100, "answerable": 0}


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """The export of a reader of generated facts, which trusts the sentence most like a question."""
    folder = tmp_path_factory.mktemp("reader")
    debias_jax.fit(
        "generated:facts:train", workdir=folder / "run", config=TINY | {"model": "transformer"}
    )
    debias_jax.load(folder / "run").export(folder / "export")
    return folder / "export"


def starting_from(reader):
    keys = {"transformer.encoder": reader, "transformer.keep_head": True, "model": "transformer"}
    keys |= {"transformer.trained_layers": 1, "train.steps": 2, "runtime.max_shapes": 1}
    return [f"--config.{key}={value}" for key, value in keys.items()]


@pytest.mark.slow
def test_dividing_by_the_bias_is_a_row_of_its_own_and_an_export_carries_it(cli, reader, tmp_path):
    flags = (
        "--config=squad_adv:demo",
        "--methods=divide_by_bias",
        "--seeds=2",
        f"--workdir={tmp_path}",
    )
    flags += "--config.method=divide_by_bias", "--config.options.method.power=8"
    status, printed, error = cli("sweep", *flags, *starting_from(reader))
    assert status == 0, error
    assert "no paper's setting" in " ".join(printed.split())
    original, divided = (
        RunFolder.in_sweep(tmp_path, name, 0) for name in ("original", "divide_by_bias")
    )
    pairs = [row.texts for row in generate("spans", "generated:facts:dev").examples]
    debias_jax.load(divided.path).export(tmp_path / "export")
    before, after = (run.outcomes("dev")["answer"] for run in (original, divided))
    assert before == debias_jax.load(reader).predict(pairs) != after
    assert after == debias_jax.load(tmp_path / "export").predict(pairs)
    assert "to the power 8" in (tmp_path / "export/README.md").read_text()


@pytest.mark.slow
def test_experts_on_a_trained_reader_lose_nothing_before_the_first_step(cli, reader, tmp_path):
    flags = "--config=robust_qa:demo", "--config.method=original", f"--workdir={tmp_path}"
    assert cli(*flags, "--config.variant=moe_domain", *starting_from(reader))[0] == 0
    pairs = [row.texts for row in generate("spans", "generated:topics:news").examples]
    assert RunFolder(tmp_path).outcomes("news")["answer"] == debias_jax.load(reader).predict(pairs)


@pytest.mark.parametrize("name", ["hans_bert", "squad_adv", "robust_qa"])
def test_a_mending_sweep_has_the_original_once_and_the_configs_own_splits(name, tmp_path):
    def configure(keys):
        return load_settings(f"{name}:mend", keys)

    jobs = Plan(["none", "bias_product"], seeds=2).jobs(configure, tmp_path)
    assert [job.seed_group for job in jobs] == ["original", *["none", "bias_product"] * 2]
    assert configure({}).data.keys() == load_settings(name).data.keys()


@pytest.mark.slow
def test_fit_mends_a_reader_from_its_own_answers(abstainer, tmp_path):
    given = {"dev": abstainer / "dev.jsonl", "model": abstainer / "export", "shortcuts": "position"}
    given["config"] = {"train.steps": 2, "runtime.max_shapes": 1}
    debias_jax.fit(
        write(tmp_path / "more.jsonl", questions(200, 5_000)), **given, workdir=tmp_path / "run"
    )
    run = RunFolder(tmp_path / "run")
    assert run.original.metrics() == RunFolder(abstainer / "run").metrics()
    assert of_run(run).headline.startswith("Keep the original")
    with pytest.raises(debias_jax.UserError, match="would unlearn"):
        debias_jax.fit("generated:facts:train", **given, workdir=tmp_path / "other")
