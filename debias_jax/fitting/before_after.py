"""How far a run and its plain baseline lean on the shortcuts that it was trained against."""

import itertools
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from debias_jax.auditing import answerers
from debias_jax.auditing.text_edits import TextEditor, field_names
from debias_jax.data.corpus import Corpus
from debias_jax.progress import silenced
from debias_jax.runs import splits
from debias_jax.runs.resolve import resolve
from debias_jax.runs.run_folder import RunFolder, write_versioned
from debias_jax.runs.trained import TrainedModel
from debias_jax.settings import Settings
from debias_jax.shortcuts import questions, stress
from debias_jax.shortcuts.cue_model import Labelled
from debias_jax.shortcuts.stress import Row, StressSet, sample

# Each row is predicted three times by each model, and that should take only seconds.
_MOST_ROWS, _LEAST_ROWS, _MOST_CHARACTERS = 200, 30, 30_000
_ROWS_FOR_CUES = 10_000


def measure_reliance(folder: RunFolder, data_dir: Path | None) -> None:
    """Edits some rows of `dev`, and writes the `reliance.json` that the run's report shows."""
    settings = folder.settings()
    if not settings.shortcuts or "dev" not in folder.metrics() or folder.reliance.exists():
        return
    with silenced():
        corpus = splits.read_corpus(settings, resolve(settings), data_dir, folder.labels())
    made = _stress_sets(settings, corpus)
    stress_sets = [stress for stress in made.values() if stress]
    fields, label = _fields(settings, corpus), settings.table.label
    entries: list[dict[str, Any]] = [
        stress.describe() | {"file": stress.write(folder.path, fields, label)}
        for stress in stress_sets
    ]
    runs = {"before": folder.baseline, "after": folder} if stress_sets else {}
    runs = {key: run for key, run in runs.items() if run.is_finished}
    for key, run in runs.items():
        # It has just been trained from the user's own config, so its code is theirs.
        trained = TrainedModel.load(run, data_dir, trust_code=True, configure_jax=False)
        measured = stress.measure(stress_sets, answerers.of_trained(trained))
        for entry, figures in zip(entries, measured, strict=True):
            entry[key] = figures
    record = {
        "models": {key: run.settings().method for key, run in runs.items()},
        "stress_sets": entries,
        "not_editable": [spec for spec, stress in made.items() if not stress],
    }
    write_versioned(folder.reliance, record)


def _stress_sets(settings: Settings, corpus: Corpus) -> dict[str, StressSet | None]:
    rows = _few(corpus.splits["dev"].examples, len(settings.shortcuts))
    if not corpus.labels:
        return {spec: questions.stress_set(spec, rows) for spec in settings.shortcuts}
    train = [corpus.train[row] for row in sample(range(len(corpus.train)), _ROWS_FOR_CUES)]
    editor = TextEditor(Labelled.of(train, corpus.labels), _fields(settings, corpus))
    return {spec: editor.stress_set(spec, rows) for spec in settings.shortcuts}


def _fields(settings: Settings, corpus: Corpus) -> tuple[str, ...]:
    return field_names(settings.table.text, len(corpus.train[0].texts))


def _few(rows: Sequence[Row], sets: int) -> list[Any]:
    """Fewer where the texts are long, or where there are several sets to make of them."""
    drawn = random.Random(0).sample(rows, min(_MOST_ROWS, len(rows)))
    totals = itertools.accumulate(sum(map(len, row.texts)) for row in drawn)
    affordable = sum(total <= _MOST_CHARACTERS for total in totals)
    return drawn[: max(affordable // sets, _LEAST_ROWS)]
