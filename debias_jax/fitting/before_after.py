"""How far a run, and the models that it is judged against, lean on its shortcuts."""

import functools
import itertools
import random
from collections.abc import Sequence
from typing import Any

from debias_jax.data.examples import MultiLabelExample
from debias_jax.runs.prepare import Prepared
from debias_jax.runs.run_folder import RunFolder, write_versioned
from debias_jax.runs.trained import final_params
from debias_jax.runs.workshop import Workshop
from debias_jax.shortcuts.counterfactuals import Editor
from debias_jax.shortcuts.stress import Row, StressSet, measure, score

# Each row is predicted three times by each model, and that should take only seconds.
_MOST_ROWS = 200
_LEAST_ROWS = 30
_MOST_CHARACTERS = 80_000
_SENTENCES = 1_000


def measure_reliance(prepared: Prepared, folder: RunFolder) -> None:
    """Edits some rows of `dev`, and writes the `reliance.json` that the run's report shows."""
    table, workshop = prepared.settings.table, Workshop.of(prepared)
    if (
        not prepared.components.shortcuts
        or "dev" not in folder.metrics()
        or folder.reliance.exists()
    ):
        return
    made = _stress_sets(workshop, folder.signal_labels())
    stress_sets = [stress for stress in made.values() if stress]
    entries: list[dict[str, Any]] = [
        stress.describe() | {"file": stress.write(folder.path, table.text, table.label)}
        for stress in stress_sets
    ]
    control = {"control": folder.baseline} if prepared.settings.mends else {}
    runs = {"before": folder.before, **control, "after": folder} if stress_sets else {}
    runs = {key: run for key, run in runs.items() if run.is_finished}
    for key, run in runs.items():
        model = functools.partial(
            workshop.answers, prepared.task.load(run.assets), final_params(run)
        )
        for entry, figures in zip(entries, measure(stress_sets, model), strict=True):
            entry[key] = figures
    record = {
        "models": {key: run.settings().method for key, run in runs.items()},
        "stress_sets": entries,
        "not_editable": [spec for spec, stress in made.items() if not stress],
    }
    write_versioned(folder.reliance, record)


def _stress_sets(workshop: Workshop, signal: Sequence[str]) -> dict[str, StressSet | None]:
    """A trained model meets words in short sentences that it gets right, where they show most.

    Args:
        signal: The labels that the cues go with. In a row that has one, a cue may rightly count.
            With none, it meets them in the fragments that it is least sure of.
    """
    prepared = workshop.prepared
    shortcuts, dev = prepared.components.shortcuts, prepared.corpus.splits["dev"].examples
    without_signal = [row for row in dev if not signal or {*signal}.isdisjoint(_labels_of(row))]
    editors = workshop.word_editors if prepared.settings.mends else []
    made: dict[str, StressSet | None] = {}
    for editor in workshop.fragment_editors if editors and not signal else ():
        stress = _planted(workshop, editor, dev)
        if stress and len(stress.rows) >= _LEAST_ROWS:
            made[editor.shortcut.spec] = stress
    for editor in editors:
        if editor.shortcut.spec not in made:
            made[editor.shortcut.spec] = _planted(workshop, editor, without_signal or dev)
    rows = _few(dev, len(shortcuts))
    return {s.spec: made.get(s.spec) or s.stress_set(prepared.corpus, rows) for s in shortcuts}


def _planted(workshop: Workshop, editor: Editor, rows: Sequence[Any]) -> StressSet | None:
    prepared = workshop.prepared
    sentences = editor.sentences(rows, _SENTENCES // len(prepared.components.shortcuts))
    distinct = {row.texts: row for row in sentences}
    answers = workshop.answers(prepared.task, workshop.original_params, list(distinct))
    right = [row for row, a in zip(distinct.values(), answers, strict=True) if score(row, a)]
    return StressSet.of(editor.shortcut.spec, editor.for_testing(), right)


def _labels_of(row: Any) -> tuple[str, ...]:
    return row.labels if isinstance(row, MultiLabelExample) else (row.label,)


def _few(rows: Sequence[Row], sets: int) -> list[Any]:
    """A sample of the rows. It is smaller for long texts, and for several stress sets."""
    drawn = random.Random(0).sample(rows, min(_MOST_ROWS, len(rows)))
    totals = itertools.accumulate(sum(map(len, row.texts)) for row in drawn)
    affordable = sum(total <= _MOST_CHARACTERS for total in totals)
    return drawn[: max(affordable // sets, _LEAST_ROWS)]
