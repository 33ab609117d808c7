"""`audit`: looks for shortcuts in a user's file, and in their model. Only a model imports JAX."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from debias_jax.auditing import findings, question_search, reliance, subject
from debias_jax.auditing.audited import AuditedQuestions, AuditedTable
from debias_jax.auditing.stress import sample
from debias_jax.auditing.trials import Trial, merge_repeats
from debias_jax.data import leaks
from debias_jax.data.examples import Split
from debias_jax.data.formats.columns import Columns, task_of
from debias_jax.errors import UserError
from debias_jax.reports.audit_report import audit_report
from debias_jax.reports.layouts import write_page
from debias_jax.runs.run_folder import RunFolder, write_versioned
from debias_jax.shortcuts import specs
from debias_jax.storage import folders
from debias_jax.storage.files import folder_at

_log = logging.getLogger(__name__)

_LEAST_ROWS, _MOST_STRESSED = 10, 5


def audit(
    source: str,
    columns: Columns,
    workdir: Path,
    *,
    test: str | None = None,
    shortcuts: Sequence[str] = (),
    model: Any = None,
    run: str | Path | None = None,
    predictions: str | None = None,
    max_examples: int = 300,
    data_dir: Path | None = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Without text and label columns, the source holds questions. Returns `audit.json`."""
    folders.AUDIT.claim(workdir)
    task_of(columns)
    for spec in shortcuts:
        specs.check_without_training(spec, specs.FOR_CLASSES if columns.text else specs.FOR_SPANS)
    if max_examples < 1:
        raise UserError(f"max_examples is {max_examples}. Give 1 or more.")
    if sum(given is not None for given in (model, run, predictions)) > 1:
        raise UserError("Give only one of model, run and predictions.")
    if predictions and not columns.text:
        raise UserError("--predictions names a column of a table. For a reader, give --model.")
    if run is not None:
        RunFolder(folder_at(run)).record()  # It refuses a folder that is no run.
        model = run
    kind = AuditedTable if columns.text else AuditedQuestions
    data = kind.read(source, test, columns, data_dir)
    split, rows = data.train, data.train.examples
    if len({row.context for row in rows}) < _LEAST_ROWS:
        raise UserError(f"{split.source}: an audit needs {_LEAST_ROWS} different texts. Add rows.")
    record: dict[str, Any] = {"source": split.source, "rows": len(rows)}
    record["test"] = data.test and data.test.source
    if data.test:
        leaks.report_shared(split, [("test", data.test)])
        record["test_rows_in_train"] = len(data.test.remarks.get(leaks.SHARED, ()))

    audited = subject.of_column(predictions, split) if predictions else None
    if model is not None:
        some = sample(range(len(rows)), max_examples)
        audited = subject.of_model(model, split, some, data_dir, trust_code=trust_code)
    if audited and data.labels:
        audited, record["model_labels"] = audited.in_terms_of(split, data.labels)
    scores = audited.scores(split) if audited else {}
    record["run"] = audited and audited.name
    if audited:
        record["model_score"] = {"rows": len(scores), "score": 100 * fmean(scores.values())}

    record |= data.facts() | _findings(data.trials(shortcuts), shortcuts, split, scores)
    found = [s["spec"] for s in record["shortcuts"] if not s["copies_label"]][:_MOST_STRESSED]
    stressed = [
        rows[r] for r in sample(audited.rows if audited else range(len(rows)), max_examples)
    ]
    record |= {"stress_sets": [], "not_editable": []}
    for spec, stress in data.stress_sets([*shortcuts, *record["recommended"], *found], stressed):
        if stress is None:
            record["not_editable"].append(spec)
            continue
        entry = stress.describe() | {"file": stress.write(workdir, columns.text, columns.label)}
        if audited and audited.model:
            _log.info("Asking the model about %d edits of %s", len(stress.rows), spec)
            (entry["model"],) = reliance.measure([stress], audited.model)
        record["stress_sets"].append(entry)
    write_versioned(workdir / "audit.json", record)
    write_page(audit_report(record), workdir)
    return record


def _findings(
    attempts: Iterable[Trial], own: Sequence[str], split: Split, scores: dict[int, float]
) -> dict[str, Any]:
    record: dict[str, Any] = {}
    trials: dict[str, Trial] = {}
    for trial in attempts:
        _log.info("%5.1f  %s", 100 * trial.figures[0].value, trial.spec)
        if trial.kind == "field" and len(split.examples[0].texts) == 1 and trial.spec not in own:
            record |= {f"whole_text_{f.name}": 100 * f.value for f in trial.figures}  # The task.
        else:
            trials.setdefault(trial.spec, trial)
    figures = {spec: f for spec, trial in trials.items() if (f := trial.qualifying(len(trials)))}
    # A reader's two shortcuts are never one, and the user's own are always shown.
    apart = [spec for spec in figures if spec in own or spec in question_search.READERS]
    found = [trials[spec] for spec in apart]
    found += merge_repeats([trials[spec] for spec in figures if spec not in apart])
    found.sort(key=lambda trial: (trial.copies_label, -trial.figures[0].value))
    return record | {
        "shortcuts": [findings.describe(t, figures[t.spec], split.examples, scores) for t in found],
        "not_found": [
            findings.summarize(trial) | {"own": spec in own}
            for spec, trial in trials.items()
            if spec not in figures
        ],
        "recommended": findings.recommend(found),
    }
