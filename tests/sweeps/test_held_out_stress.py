import json
import shutil
from pathlib import Path

import pytest

from debias_jax.config import load_settings
from debias_jax.runs.prepare import Preparer
from debias_jax.runs.run_folder import RunFolder
from debias_jax.sweeps import held_out_stress
from debias_jax.sweeps.compare import SeedGroup


@pytest.mark.parametrize("bias", ["tfidf_filtered", "position"])
def test_the_stress_set_is_of_held_out_questions_that_keep_their_answers(bias):
    settings = load_settings("squad_adv:demo", {"train.holdout": 40, "bias": bias})
    prepared = Preparer().prepare(settings)
    held = prepared.corpus.splits["holdout"].examples
    questions = held_out_stress.stress_questions(prepared)
    assert len({question.id for question in questions}) == len(questions) > 30
    for edited in questions:
        (original,) = {
            e.passage for e in held if e.question == edited.question and e.passage in edited.passage
        }
        assert original != edited.passage
        assert edited.passage.startswith(original) == (bias != "position")
        assert [edited.passage[start:end] for start, end in edited.spans] == [*edited.accepted]


@pytest.mark.parametrize(
    ("config", "keys"), [("squad_adv:demo", {"bias": "ner"}), ("vqa_cp:demo", {})]
)
def test_a_bias_that_no_added_sentence_bears_on_has_no_stress_set(config, keys):
    settings = load_settings(config, keys | {"train.holdout": 40})
    assert held_out_stress.score_under_stress([], Preparer().prepare(settings)) is None


def test_a_finished_reader_is_scored_once_and_is_otherwise_left_alone(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/format_1_spans.zip", tmp_path)
    run = RunFolder(tmp_path / "run")
    record = run.record()
    record["config"]["train"]["holdout"] = 20
    (run.path / "run.json").write_text(json.dumps(record))
    seed_groups = [SeedGroup.of("stored", [run])]
    prepared = Preparer().prepare(run.settings(), run)
    before = set(run.path.rglob("*.*"))

    name = held_out_stress.score_under_stress(seed_groups, prepared)
    assert set(run.path.rglob("*.*")) - before == {run.path / f"outcomes/{name}.parquet"}
    questions = held_out_stress.stress_questions(prepared)
    assert run.outcomes(name)["text"] == [question.question for question in questions]
    monkeypatch.delattr(held_out_stress, "TrainedModel")
    assert held_out_stress.score_under_stress(seed_groups, prepared) == name
