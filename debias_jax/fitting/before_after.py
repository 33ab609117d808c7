"""How far a run and its plain baseline lean on the shortcuts that it was trained against."""

import itertools
import random
from collections.abc import Sequence
from typing import Any

from debias_jax.runs.load import opened
from debias_jax.runs.prepare import Prepared
from debias_jax.runs.run_folder import RunFolder, write_versioned
from debias_jax.shortcuts.stress import Row, measure

# Each row is predicted three times by each model, and that should take only seconds.
_MOST_ROWS = 200
_LEAST_ROWS = 30
_MOST_CHARACTERS = 80_000


def measure_reliance(prepared: Prepared, folder: RunFolder) -> None:
    """Edits some rows of `dev`, and writes the `reliance.json` that the run's report shows."""
    shortcuts, corpus, table = (
        prepared.components.shortcuts,
        prepared.corpus,
        prepared.settings.table,
    )
    if not shortcuts or "dev" not in folder.metrics() or folder.reliance.exists():
        return
    rows = _few(corpus.splits["dev"].examples, len(shortcuts))
    made = {shortcut.spec: shortcut.stress_set(corpus, rows) for shortcut in shortcuts}
    stress_sets = [stress for stress in made.values() if stress]
    entries: list[dict[str, Any]] = [
        stress.describe() | {"file": stress.write(folder.path, table.text, table.label)}
        for stress in stress_sets
    ]
    runs = {"before": folder.baseline, "after": folder} if stress_sets else {}
    runs = {key: run for key, run in runs.items() if run.is_finished}
    for key, run in runs.items():
        model = opened(key, prepared.trained(run))
        for entry, figures in zip(entries, measure(stress_sets, model.answers), strict=True):
            entry[key] = figures
    record = {
        "models": {key: run.settings().method for key, run in runs.items()},
        "stress_sets": entries,
        "not_editable": [spec for spec, stress in made.items() if not stress],
    }
    write_versioned(folder.reliance, record)


def _few(rows: Sequence[Row], sets: int) -> list[Any]:
    """A sample of the rows. It is smaller for long texts, and for several stress sets."""
    drawn = random.Random(0).sample(rows, min(_MOST_ROWS, len(rows)))
    totals = itertools.accumulate(sum(map(len, row.texts)) for row in drawn)
    affordable = sum(total <= _MOST_CHARACTERS for total in totals)
    return drawn[: max(affordable // sets, _LEAST_ROWS)]
