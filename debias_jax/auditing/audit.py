"""`audit`: looks for shortcuts in a user's file, and in their model. Only a model imports JAX."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from debias_jax.auditing.findings import Findings
from debias_jax.auditing.model import AuditedModel, Results, take_predictions
from debias_jax.auditing.questions import AuditedQuestions
from debias_jax.auditing.tables import AuditedTable
from debias_jax.data import sources
from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import Split
from debias_jax.data.formats.columns import Columns, task_of
from debias_jax.data.labels import Activation, LabelMap
from debias_jax.data.sampling import some_of
from debias_jax.data.seen_rows import SeenRows
from debias_jax.data.shortcut import Shortcut
from debias_jax.errors import UserError
from debias_jax.reports.audit_report import audit_report
from debias_jax.reports.layouts import write_page
from debias_jax.runs.opening import open_model, refuse_reading_flags
from debias_jax.shortcuts import specs
from debias_jax.shortcuts.counterfactuals import Editor
from debias_jax.shortcuts.phrases import Lexicon
from debias_jax.shortcuts.stress import StressSet
from debias_jax.storage import folders, locks
from debias_jax.storage.files import no_more_open_than
from debias_jax.storage.migrations import write_versioned

Audited = AuditedTable | AuditedQuestions

_LEAST_ROWS, _MOST_STRESSED = 10, 5
_FEWEST_CALLS = 1_000


def audit(
    train: str,
    columns: Columns,
    workdir: Path,
    *,
    test: str | None = None,
    shortcuts: Sequence[str] = (),
    model: Any = None,
    predictions: str | None = None,
    label_map: LabelMap = None,
    activation: Activation | None = None,
    max_examples: int = 300,
    max_calls: int = 6_000,
    lexicons: bool = True,
    data_dir: Path | None = None,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Writes `audit.json`, its page and the stress sets, and returns the first.

    Without text and label columns, `train` and `test` hold questions.
    """
    task_of(columns)
    _check_sizes(max_examples, max_calls)
    _check_model_flags(model, predictions, label_map, activation, columns)
    kind = AuditedTable if columns.text else AuditedQuestions
    named = [specs.parse_without_training(spec, kind.kinds, columns.text) for spec in shortcuts]
    paths = [sources.path_of(source) for source in (train, test) if source]
    with no_more_open_than(paths), locks.lock(workdir):
        folders.AUDIT.check_workdir(workdir)
        data = kind.read(train, test, columns, data_dir)
        data, record = _without_shared_rows(data)

        audited = results = None
        if predictions:
            results = take_predictions(predictions, data.train, data.test, columns, label_map)
        elif model is not None:
            opened = open_model(
                model, data_dir=data_dir, trust_code=trust_code, activation=activation
            )
            unanswerable = Split("", list(data.unanswerable))
            opened = opened.for_scoring(unanswerable)
            audited = AuditedModel.of(
                opened, data.train, data.test, columns, label_map, max_examples
            )
            lists = Lexicon.every(columns.text) if lexicons else []
            record |= audited.leanings(data.corpus, lists, max_calls)
            record |= audited.abstentions(unanswerable, max_examples)

        findings = Findings.of(data.trials(named), shortcuts)
        rows = audited.examples if audited else data.train.examples
        suspects = [*named, *findings.breaking(), *_always_stressed(data, columns)]
        others = _strongest(findings, record, columns)
        # A model's time goes first to what is under suspicion, and the rest share one set's rows.
        share = -(-max_examples // len(others)) if audited and others else max_examples
        rows = some_of(rows, max_examples)
        stress_sets: dict[str, StressSet | None] = {}
        for shortcut in [*suspects, *others]:
            if shortcut.spec not in stress_sets:
                edited = rows if shortcut in suspects else some_of(rows, share)
                stress_sets[shortcut.spec] = _stress_set(shortcut, data.corpus, edited, record)
        if audited:
            results = audited.results(list(filter(None, stress_sets.values())))

        record |= _describe(data, findings, results)
        record |= _write_stress_sets(stress_sets, results, columns, workdir)
        write_versioned(workdir / "audit.json", record)
        write_page(audit_report(record), workdir)
    return record


def _check_sizes(max_examples: int, max_calls: int) -> None:
    if max_examples < 1:
        raise UserError(f"max_examples is {max_examples}. Give 1 or more.")
    if 0 != max_calls < _FEWEST_CALLS:
        raise UserError(
            f"max_calls is {max_calls}. Give {_FEWEST_CALLS} or more, or 0 for no search."
        )


def _check_model_flags(
    model: Any,
    predictions: str | None,
    label_map: LabelMap,
    activation: Activation | None,
    columns: Columns,
) -> None:
    if model is not None and predictions:
        raise UserError("Give only one of --model and --predictions.")
    if predictions and not columns.text:
        raise UserError("--predictions names a column of a table. For a reader, give --model.")
    if model is None:
        refuse_reading_flags(None if predictions else label_map, activation)


def _without_shared_rows(data: Audited) -> tuple[Audited, dict[str, Any]]:
    """The files as they are searched, and what `audit.json` says of them."""
    train, test = data.train, data.test
    if len({row.context for row in train.examples}) < _LEAST_ROWS:
        what = "passages with an answerable question" if data.unanswerable else "different texts"
        raise UserError(f"{train.source}: an audit needs {_LEAST_ROWS} {what}. Add rows.")
    record: dict[str, Any] = {"source": train.source, "test": test and test.source}
    if test:
        unseen = SeenRows.of(train.examples).without(test)
        if not unseen.examples:
            raise UserError(
                f"Every text of {test.source} is in {train.source} too. Give --test other rows."
            )
        record["test_rows_in_train"] = len(test.examples) - len(unseen.examples)
        data = dataclasses.replace(data, test=unseen)
    data = data.sampled()
    return data, record | {"rows": len(data.train.examples)}


def _always_stressed(data: Audited, columns: Columns) -> list[Shortcut]:
    return [specs.parse(spec, data.kinds, columns.text) for spec in data.always_stressed]


def _strongest(findings: Findings, record: dict[str, Any], columns: Columns) -> list[Shortcut]:
    """The strongest findings in the file, and the built-in lists that the model leans on."""
    leaned_on = {entry["shortcut"] for entry in record.get("leans_on", ())}
    lists = [lexicon for lexicon in Lexicon.every(columns.text) if lexicon.spec in leaned_on]
    strongest = {trial.spec: trial.shortcut for trial in findings.usable}
    return [*list(strongest.values())[:_MOST_STRESSED], *lists]


def _stress_set(
    shortcut: Shortcut, corpus: Corpus, rows: Sequence[Any], record: dict[str, Any]
) -> StressSet | None:
    """A list is tried with the words that the search confirmed, since most of it moves nothing."""
    confirmed = [e["cue"] for e in record.get("leans_on", ()) if e["shortcut"] == shortcut.spec]
    if not (confirmed and isinstance(shortcut, Lexicon)):
        return shortcut.stress_set(corpus, rows)
    editor = Editor.with_cues(confirmed, shortcut, corpus)
    sentences = {row.texts: row for row in editor.sentences(rows, 2 * len(rows))}
    return StressSet.of(shortcut.spec, editor.edit, list(sentences.values())[: len(rows)])


def _describe(data: Audited, findings: Findings, results: Results | None) -> dict[str, Any]:
    record = data.facts() | findings.describe(data.train.examples)
    record["run"] = None
    for trial in findings.whole_text:
        facts = record if trial.label is None else record["labels"][trial.label]
        facts |= {f"whole_text_{figure.name}": 100 * figure.value for figure in trial.figures}
    if results:
        record |= results.facts
        for trial, entry in zip(findings.found, record["shortcuts"], strict=True):
            entry |= {"model": results.by_shortcut(trial)} if results.scores else {}
    record["breaking"] = [shortcut.spec for shortcut in findings.breaking()]
    record["recommended"] = findings.recommend(results and results.leans_on(findings.usable))
    return record


def _write_stress_sets(
    stress_sets: dict[str, StressSet | None],
    results: Results | None,
    columns: Columns,
    workdir: Path,
) -> dict[str, Any]:
    entries = []
    for edited in filter(None, stress_sets.values()):
        entry: dict[str, Any] = edited.describe() | {
            "file": edited.write(workdir, columns.text, columns.label)
        }
        if results and results.flips:
            entry["model"] = results.flips[edited.spec]
        entries.append(entry)
    not_editable = [spec for spec, edited in stress_sets.items() if edited is None]
    return {"stress_sets": entries, "not_editable": not_editable}
