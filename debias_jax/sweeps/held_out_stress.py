"""Scores the readers of a sweep on a stress set of held-out training questions, for `--tune`.

The set is made after training, and only finished models see it.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from debias_jax.data.examples import QAExample, Split
from debias_jax.data.sampling import some_of
from debias_jax.progress import silenced
from debias_jax.runs.evaluation import Evaluation
from debias_jax.runs.prepare import Prepared
from debias_jax.runs.run_folder import RunFolder
from debias_jax.runs.trained import TrainedModel
from debias_jax.shortcuts import specs
from debias_jax.storage.files import digest_rows
from debias_jax.sweeps.compare import SeedGroup
from debias_jax.tasks.spans import SpanTask
from debias_jax.training import hosts

_MOST_QUESTIONS = 2_000


def score_under_stress(seed_groups: Sequence[SeedGroup], prepared: Prepared) -> str | None:
    """Scores each run, and returns the name of those outcomes, or None if there is no such set."""
    if not (questions := stress_questions(prepared)):
        return None
    # Named by its content, so that no two candidates are ever compared on different sets.
    name = f"stress-{digest_rows(questions)[:8]}"
    for seed_group in seed_groups:
        for run in seed_group.runs.values():
            if not run.has_outcomes(name):
                _score(run, Split(name, questions), prepared.data_dir)
    return name


def stress_questions(prepared: Prepared) -> list[QAExample]:
    """The held-out questions, edited against each bias that an added sentence bears on."""
    settings = prepared.settings
    task = prepared.plain_parts.task
    if not isinstance(task, SpanTask):
        return []
    shortcuts = list(prepared.plain_parts.shortcuts)
    if settings.bias and settings.bias in task.shortcuts:
        shortcuts.insert(0, specs.parse(settings.bias, task.shortcuts, ()))
    with silenced():
        held_out = prepared.corpus.splits[settings.holdout_name].examples
    rows = some_of(held_out, _MOST_QUESTIONS)
    stress_sets = filter(None, (s.stress_set(prepared.corpus, rows) for s in shortcuts))
    edited = dict.fromkeys(versions.edited for found in stress_sets for versions in found.rows)
    return [cast(QAExample, row)._replace(id=str(number)) for number, row in enumerate(edited)]


def _score(run: RunFolder, split: Split, data_dir: Path | None) -> None:
    # The sweep has checked the run's config against the user's, so its code is theirs.
    model = TrainedModel.load(run, data_dir, trust_code=True)
    scored = Evaluation(split.source, model.task, split.examples, model.predict(split))
    hosts.on_primary(functools.partial(scored.write_outcomes, run))
