"""Scores the readers of a sweep on a stress set of held-out training questions, for `--tune`.

The set is made after training, and only finished models see it.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from debias_jax.data.examples import QAExample, Split
from debias_jax.progress import silenced
from debias_jax.runs import splits
from debias_jax.runs.evaluation import Evaluation
from debias_jax.runs.resolve import resolve
from debias_jax.runs.run_folder import RunFolder
from debias_jax.runs.trained import TrainedModel
from debias_jax.settings import Settings
from debias_jax.shortcuts import questions
from debias_jax.shortcuts.stress import sample
from debias_jax.storage.files import digest_rows
from debias_jax.sweeps.compare import SeedGroup
from debias_jax.tasks.spans import SpanTask
from debias_jax.training import hosts

_MOST_QUESTIONS = 2_000


def score_under_stress(arms: Sequence[SeedGroup], data_dir: Path | None) -> str | None:
    """Returns the name of the outcomes that each run then has, or None if there is no such set."""
    if not (questions := stress_questions(arms[0].settings, data_dir)):
        return None
    # Named by its content, so that no two candidates are ever compared on different sets.
    name = f"stress-{digest_rows(questions)[:8]}"
    for run in [run for arm in arms for run in arm.runs.values() if not run.has_outcomes(name)]:
        _score(run, Split(name, questions), data_dir)
    return name


def stress_questions(settings: Settings, data_dir: Path | None) -> list[QAExample]:
    """The held-out questions, edited against each bias that an added sentence bears on."""
    recipe = resolve(settings)
    if not isinstance(recipe.task, SpanTask):
        return []
    with silenced():
        held = splits.read_corpus(settings, recipe, data_dir).splits[settings.holdout_name].examples
    rows = [held[row] for row in sample(range(len(held)), _MOST_QUESTIONS)]
    made = (questions.stress_set(spec, rows) for spec, _ in recipe.biases)
    edited = dict.fromkeys(versions.edited for own in made if own for versions in own.rows)
    return [cast(QAExample, row)._replace(id=str(number)) for number, row in enumerate(edited)]


def _score(run: RunFolder, split: Split, data_dir: Path | None) -> None:
    # The sweep has checked the run's config against the user's, so its code is theirs.
    model = TrainedModel.load(run, data_dir, trust_code=True)
    scored = Evaluation(split.source, model.task, split.examples, model.predict(split), None, {})
    hosts.on_primary(functools.partial(scored.write_outcomes, run))
