"""`audit`: looks for shortcuts in a user's file, and in their model. Only a model imports JAX."""

import logging
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from debias_jax.auditing import findings, subject
from debias_jax.auditing.questions import AuditedQuestions
from debias_jax.auditing.tables import AuditedTable
from debias_jax.data import leaks
from debias_jax.data.formats.columns import Columns, task_of
from debias_jax.errors import UserError
from debias_jax.reports.audit_report import audit_report
from debias_jax.reports.layouts import write_page
from debias_jax.runs.run_folder import RunFolder, write_versioned
from debias_jax.shortcuts import specs, stress
from debias_jax.shortcuts.stress import sample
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
    kind = AuditedTable if columns.text else AuditedQuestions
    parsed = [specs.parse_without_training(s, kind.kinds, columns.text) for s in shortcuts]
    if max_examples < 1:
        raise UserError(f"max_examples is {max_examples}. Give 1 or more.")
    if sum(given is not None for given in (model, run, predictions)) > 1:
        raise UserError("Give only one of model, run and predictions.")
    if predictions and not columns.text:
        raise UserError("--predictions names a column of a table. For a reader, give --model.")
    if run is not None:
        RunFolder(folder_at(run)).record()  # It refuses a folder that is no run.
        model = run
    data = kind.read(source, test, columns, data_dir)
    if isinstance(data, AuditedQuestions):
        data = data.sampled()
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

    result = findings.Findings.of(data.trials(parsed), shortcuts)
    record |= data.facts() | result.describe(rows) | {"recommended": result.recommend(None)}
    for trial in result.whole_text:
        record |= {f"whole_text_{f.name}": 100 * f.value for f in trial.figures}
    for trial, entry in zip(result.found, record["shortcuts"], strict=True):
        entry["model"] = {}
        for name, side in (("where_right", True), ("where_wrong", False)):
            part = [score for row, score in scores.items() if trial.is_right[row] == side]
            entry["model"][name] = {"rows": len(part), "score": 100 * fmean(part) if part else None}
    found = [trial.spec for trial in result.usable][:_MOST_STRESSED]
    stressed = [
        rows[r] for r in sample(audited.rows if audited else range(len(rows)), max_examples)
    ]
    record |= {"stress_sets": [], "not_editable": []}
    for spec in dict.fromkeys([*shortcuts, *record["recommended"], *found, *data.always_stressed]):
        edited = specs.parse(spec, data.kinds, columns.text).stress_set(data.corpus, stressed)
        if edited is None:
            record["not_editable"].append(spec)
            continue
        entry = edited.describe() | {"file": edited.write(workdir, columns.text, columns.label)}
        if audited and audited.model:
            (entry["model"],) = stress.measure([edited], audited.model)
        record["stress_sets"].append(entry)
    write_versioned(workdir / "audit.json", record)
    write_page(audit_report(record), workdir)
    return record
