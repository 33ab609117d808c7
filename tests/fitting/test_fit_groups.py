"""`fit` on a rare class and a shortcut: cells, the decision rule and frozen layers."""

import json
import random
import shutil

import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import debias_jax
from debias_jax.fitting import linear
from debias_jax.runs import train as training
from debias_jax.runs.prepare import Preparer
from debias_jax.runs.run_folder import RunFolder
from debias_jax.runs.trained import trained_params
from debias_jax.tables.writing import write_records

TINY = {"transformer.encoder": "generated:encoder", "transformer.trained_layers": 1}
TINY |= {"train.learning_rate": 3e-3, "train.epochs": 3, "train.holdout": 0.25}
TINY |= {"runtime.max_shapes": 1, "runtime.checkpoint_every": 100}


def posts(seed, count):
    """Few are abusive. Their words tell that three times in four, and their topic often does."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        topic = draw.choice(["sport", "sport", "sport", "faith"])
        abusive = draw.random() < {"sport": 0.03, "faith": 0.35}[topic]
        tone = ["rude" if draw.random() < (0.75 if abusive else 0.25) else "kind" for _ in range(5)]
        text = " ".join([topic, *tone, *(f"w{draw.randrange(60)}" for _ in range(3))])
        rows.append({"text": text, "topic": topic, "label": "abusive" if abusive else "fine"})
    return rows


TRAIN = posts(0, 3_000)
SEEN = {row["text"] for row in TRAIN}
TEST = [row for row in posts(1, 3_000) if row["text"] not in SEEN]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("groups")
    write_records(folder / "train.csv", TRAIN)
    write_records(folder / "test.csv", TEST)
    files = {"test": folder / "test.csv", "workdir": folder / "run"}
    columns = {"text": "text", "label": "label"}
    debias_jax.fit(folder / "train.csv", **files, **columns, shortcuts="column:topic", config=TINY)
    return RunFolder(folder / "run")


def train(settings, workdir):
    with Preparer() as preparer:
        return training.train(settings, workdir, preparer)


def worst(folder):
    return folder.metrics()["test"]["worst_group_accuracy"]


@pytest.mark.slow
def test_debiasing_lifts_the_worst_cell_over_a_baseline_with_the_same_rule(run):
    for folder in (run, run.baseline):
        assert json.loads(folder.decision.read_text())["split"] == "holdout"
        assert folder.metrics()["test"]["recall/abusive"] > 70
    assert worst(run) > max(worst(run.baseline) + 5, 75)
    assert worst(run.linear) > 70


@pytest.mark.slow
def test_the_linear_model_scores_the_same_from_the_background(run, tmp_path, monkeypatch):
    monkeypatch.setattr(linear, "_CHARACTERS_WORTH_A_PROCESS", 0)
    other = RunFolder(tmp_path)
    with Preparer() as preparer, linear.LinearReference(other) as reference:
        reference.start(prepared := preparer.prepare(run.settings(), run))
        monkeypatch.delattr(linear.ngrams, "fit_predict")  # So it cannot be fitted here.
        reference.finish(prepared)
    assert other.linear.metrics() == run.linear.metrics()


@pytest.mark.slow
def test_eval_and_an_export_have_the_frozen_layers_and_the_rule(cli, run, tmp_path):
    scores, rows = run.metrics()["test"], TEST
    again = json.loads(
        cli("eval", f"--workdir={run.path}", f"--input={run.path.parent}/test.csv")[1]
    )
    assert {key: again["input"][key] for key in scores} == pytest.approx(scores, abs=0.01)
    debias_jax.load(run.path).export(tmp_path)
    answers = debias_jax.load(tmp_path).predict([row["text"] for row in rows])
    assert answers == run.outcomes("test")["answer"]


@pytest.mark.slow
def test_eval_takes_its_groups_from_any_column(cli, run, tmp_path):
    rows = [row | {"half": "ab"[n % 2]} for n, row in enumerate(posts(2, 60))]
    write_records(tmp_path / "new.csv", rows)
    flags = "eval", f"--workdir={run.path}", f"--input={tmp_path}/new.csv"
    scores = json.loads(cli(*flags, "--group=half")[1])["input"]
    assert scores["cell/a/fine/rows"] == sum(row["label"] == "fine" for row in rows[::2])
    assert "no column halve" in cli(*flags, "--group=halve")[2]


@pytest.mark.slow
def test_a_run_with_frozen_layers_resumes_to_the_same_scores(run, tmp_path, caplog):
    caplog.set_level("INFO", "debias_jax")
    copy = shutil.copytree(run.path, tmp_path / "run")
    (copy / "metrics.json").unlink()
    shutil.rmtree(max((copy / "checkpoints").iterdir(), key=lambda path: int(path.name)))
    assert train(run.settings(), copy).metrics() == run.metrics()
    assert "Resuming after step 100" in caplog.text


def other(run, folder, method):
    keys = {"method": method, "optimize": "accuracy", "with_baseline": False}
    return train(run.settings().with_keys(keys), folder)


@pytest.mark.slow
def test_group_dro_needs_no_rule_to_find_the_rare_class(run, tmp_path):
    folder = other(run, tmp_path, "group_dro")
    assert not folder.decision.exists()
    assert worst(folder) > 65


@pytest.mark.slow
def test_last_layer_changes_that_layer_alone_and_lifts_the_worst_cell(run, tmp_path):
    folder = other(run, tmp_path, "last_layer")
    before, after = (flatten_dict(trained_params(f)) for f in (folder.stage("encoder"), folder))
    assert {path[1] for path in after if (before[path] != after[path]).any()} == {"output"}
    assert worst(folder) > worst(folder.stage("encoder")) + 10


@pytest.mark.slow
def test_jtt_stops_early_and_its_stored_model_is_the_one_that_was_scored(run, tmp_path):
    keys = {"method": "jtt", "train.patience": 1, "train.eval_every": 30, "train.epochs": 30}
    folder = train(run.settings().with_keys(keys | {"with_baseline": False}), tmp_path)
    steps, scores = np.array(json.loads(folder.trials.read_text())["scores"]).T
    assert steps[-1] == steps[scores.argmax()] + 30
    answers = debias_jax.load(tmp_path).predict([row["text"] for row in TEST])
    assert answers == folder.outcomes("test")["answer"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--optimize=worst_group"], "needs groups"),
        (["--config.method=group_dro"], "group"),
        (["--group=topik"], "Did you mean topic?"),
        (["--optimize=balanced", "--config.train.holdout=0"], "choose on held-out rows"),
        (["--max_drop=1"], "Add --tune"),
    ],
)
def test_mistakes_name_their_remedy(cli, run, tmp_path, flags, message):
    given = [f"--train={run.path.parent}/train.csv", "--text=text", "--label=label"]
    given += ["--shortcut=none", "--config.transformer.encoder=generated:encoder"]
    status, _, error = cli("fit", *given, *flags, f"--workdir={tmp_path}")
    assert status == 2
    assert message in error


@pytest.mark.slow
def test_last_layer_reads_with_the_vocabulary_of_its_stage(tmp_path):
    rows = [row | {"text": f"{row['text']} rare{n // 2}"} for n, row in enumerate(posts(0, 400))]
    write_records(tmp_path / "a.csv", rows)
    keys = TINY | {"method": "last_layer", "train.steps": 2, "with_baseline": False}
    given = {"text": "text", "label": "label", "group": "topic", "config": keys}
    debias_jax.fit(tmp_path / "a.csv", **given, workdir=tmp_path / "run")
    main, staged = (
        {path.name: path.read_bytes() for path in (tmp_path / run / "assets").glob("*.json")}
        for run in ("run", "run/encoder")
    )
    assert main == staged
