"""`compare`: an old and a new model on the same rows, none of which either has seen."""

import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from debias_jax.data import labels, sources
from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import TEXT_SEPARATOR, Split
from debias_jax.data.formats.columns import Columns, task_of
from debias_jax.data.groups import groups_in, named_groups
from debias_jax.data.labels import Activation, LabelMap
from debias_jax.data.loading import read_labelled_text, read_questions, read_split
from debias_jax.data.sampling import some_of
from debias_jax.data.shortcut import Shortcut
from debias_jax.errors import UserError
from debias_jax.metrics import Groups
from debias_jax.metrics.abstention import Abstention
from debias_jax.metrics.comparison import Comparison, Scored
from debias_jax.metrics.problems import Problem
from debias_jax.metrics.squad import UNANSWERABLE
from debias_jax.reports import verdict
from debias_jax.reports.document import Report, Section, shortened
from debias_jax.reports.layouts import write_page
from debias_jax.reports.panel import Panel
from debias_jax.reports.reliance import reliance_sections
from debias_jax.reports.sections import fixed_and_broken
from debias_jax.runs.opened import OpenedModel
from debias_jax.runs.opening import open_model
from debias_jax.shortcuts import specs, stress
from debias_jax.storage import cache, folders, locks
from debias_jax.storage.files import no_more_open_than
from debias_jax.storage.migrations import write_versioned
from debias_jax.text import EXCERPT_LENGTH, excerpt, normalize_value

_SIDES = {"before": "Old", "after": "New"}

Record = dict[str, Any]


class Compared(NamedTuple):
    """The result of `compare`."""

    record: Record
    """What `compare.json` holds. `record["verdict"]["is_worse"]` is the gate."""
    report: Report


def compare(
    old: Any,
    new: Any,
    source: str,
    columns: Columns,
    workdir: Path,
    *,
    group: Sequence[str] = (),
    shortcuts: Sequence[str] = (),
    label_map: LabelMap = None,
    activation: Activation | None = None,
    max_examples: int = 300,
    data_dir: Path | None = None,
    trust_code: bool = False,
) -> Compared:
    """Writes `compare.json` and a page. The models are anything that `open_model` takes.

    Args:
        source: A table, or without text and label columns a file of questions.
        max_examples: How many rows each stress set is made from.
    """
    if max_examples < 1:
        raise UserError(f"max_examples is {max_examples}. Give 1 or more.")
    task_of(columns)  # It refuses a text column without a label, and the reverse.
    is_table = bool(columns.text)
    kinds = specs.FOR_CLASSES if is_table else specs.FOR_SPANS
    parsed = [
        specs.parse_without_training(s, kinds, columns.text) for s in dict.fromkeys(shortcuts)
    ]
    group = group or [shortcut.group_column for shortcut in parsed if shortcut.group_column]
    reader = read_labelled_text if is_table else read_questions
    with no_more_open_than([sources.path_of(source)]), locks.lock(workdir), cache.bypassed():
        folders.COMPARISON.check_workdir(workdir)
        split = read_split(
            reader,
            source,
            data_dir,
            name="dev",
            columns=columns._replace(others=None),
            unanswerable=True,
        )
        named_groups(split, group)
        models = {
            side: open_model(model, data_dir=data_dir, trust_code=trust_code, activation=activation)
            for side, model in zip(_SIDES, (old, new), strict=True)
        }
        models = {side: model.for_scoring(split) for side, model in models.items()}
        split = _unseen(split, list(models.values()))
        groups = groups_in(split, group)
        if not group and is_table and parsed and all(s.is_of_words for s in parsed):
            groups = Groups.by_cue(any(s.locate(row) for s in parsed) for row in split.examples)
        pair = _score_both(list(models.values()), split, columns, label_map, groups)
        reliance = _stress(parsed, split, models, columns, label_map, workdir, max_examples)
        comparison = Comparison.of([pair], reliance["stress_sets"])
        texts = [example.texts for example in split.examples]
        described = split.describe() | {"truncated": models["after"].truncated(texts)}
        found = verdict.of_comparison(comparison, group, described, "F1")
        record = {
            "verdict": found.as_record(),
            "models": {side: model.origin for side, model in models.items()},
            "input": described,
            **_describe(comparison, split),
            **reliance,
        }
        sections = _sections(comparison, record, models, split, parsed, group)
        names = (shortened(Path(model.name).name) for model in models.values())
        report = Report("Old: {}. New: {}.".format(*names), [found.section(), *sections])
        write_versioned(workdir / folders.COMPARISON.record, record)
        write_page(report, workdir)
    return Compared(record, report)


def _describe(comparison: Comparison, split: Split) -> Record:
    return {
        "changes": {name: change._asdict() for name, change in comparison.changes.items()},
        "gains": comparison.gains,
        "losses": comparison.losses,
        "fixed": [split.examples[row].id for row in comparison.fixed],
        "broken": [split.examples[row].id for row in comparison.broken],
    }


def _sections(
    comparison: Comparison,
    record: Record,
    models: dict[str, OpenedModel],
    split: Split,
    shortcuts: Sequence[Shortcut],
    group: Sequence[str],
) -> list[Section]:
    where = shortened(Path(split.source).name)
    panel = Panel.of(comparison, list(_SIDES.values()), group)
    outcomes = {
        name: _outcomes(models[side], panel.models[name], split, shortcuts)
        for side, name in _SIDES.items()
    }
    return [
        *panel.cells(where),
        Section("Rows that were fixed and broken", fixed_and_broken(comparison, outcomes, where)),
        *reliance_sections(record["stress_sets"], record["not_editable"], _SIDES),
        *panel.details(where),
    ]


def _unseen(split: Split, models: Sequence[OpenedModel]) -> Split:
    for model in models:
        model.check_suits(split)
        split = model.unseen(split)
        if not split.examples:
            raise UserError(
                f"{split.source}: every row is one that a model was trained on or chosen by. Give "
                "--input rows that neither has seen."
            )
    return split


def _score_both(
    models: Sequence[OpenedModel],
    split: Split,
    columns: Columns,
    label_map: LabelMap,
    groups: Groups | None,
) -> tuple[Scored, Scored]:
    if not columns.text:
        before, after = (_scored_reader(model, split) for model in models)
        return before, after
    old, new = (
        model.problems(split, columns, _meant_for(model, other, label_map))
        for model, other in (models, models[::-1])
    )
    if old[0].label is None:
        # Either model may have a class that the file and the other model lack.
        classes = tuple(dict.fromkeys(old[0].classes + new[0].classes))
        old, new = (_with_classes(old[0], classes),), (_with_classes(new[0], classes),)
    return Scored.of(old, groups), Scored.of(new, groups)


def _scored_reader(model: OpenedModel, split: Split) -> Scored:
    def scores(answers: Iterable[str]) -> np.ndarray:
        return np.array(list(map(stress.score, split.examples, answers)))

    replies = model.replies([example.texts for example in split.examples])
    abstention = Abstention(
        np.array([example.accepted == UNANSWERABLE for example in split.examples]),
        np.array([not reply.answer for reply in replies]),
    )
    if candidates := [reply.candidate for reply in replies if reply.candidate]:
        answers, doubts = zip(*candidates, strict=True)
        if np.isfinite(doubts).any():  # BiDAF has no such class.
            abstention = abstention._replace(
                doubts=np.array(doubts), scores_if_answered=scores(answers)
            )
    return Scored(scores(reply.answer for reply in replies), abstention=abstention)


def _meant_for(model: OpenedModel, other: OpenedModel, label_map: LabelMap) -> LabelMap:
    """The mapping without the labels that only the other model has."""
    if isinstance(label_map, str):
        items = [item.partition("=") for item in re.split(r",(?=[^,]*=)", label_map)]
        if not all(equals for _, equals, _ in items):
            return label_map  # Matching refuses it, and says how to write it.
        label_map = {name: label for name, _, label in items}
    foreign = {*map(normalize_value, other.labels)} - {*map(normalize_value, model.labels)}
    return label_map and {k: v for k, v in label_map.items() if normalize_value(k) not in foreign}


def _with_classes(problem: Problem, classes: tuple[str, ...]) -> Problem:
    places = np.array([classes.index(name) for name in problem.classes])
    table = problem.probabilities
    table = None if table is None else table @ np.eye(len(classes))[places]
    return Problem(None, classes, places[problem.gold], places[problem.answers], table)


def _stress(
    shortcuts: Sequence[Shortcut],
    split: Split,
    models: dict[str, OpenedModel],
    columns: Columns,
    label_map: LabelMap,
    workdir: Path,
    max_examples: int,
) -> Record:
    """Both models' flips on each shortcut's stress set."""
    names = split.label_names or (labels.in_order(split) if columns.text else ())
    corpus = Corpus({"train": split}, names)
    rows = some_of(split.examples, max_examples)
    record: Record = {"stress_sets": [], "not_editable": []}
    for shortcut in shortcuts:
        if (edited := shortcut.stress_set(corpus, rows)) is None:
            record["not_editable"].append(shortcut.spec)
            continue
        entry = edited.describe() | {"file": edited.write(workdir, columns.text, columns.label)}
        for (side, model), other in zip(models.items(), reversed(models.values()), strict=True):
            meant = _meant_for(model, other, label_map)
            asked = model.label_mapping(split, columns, meant) if model.is_multi_label else {}
            answers = functools.partial(model.answers, among=asked)
            (entry[side],) = stress.measure([edited], answers, None)
        record["stress_sets"].append(entry)
    return record


def _outcomes(
    model: OpenedModel, scored: Scored, split: Split, shortcuts: Sequence[Shortcut]
) -> dict[str, list[Any]]:
    """The columns of a run's outcomes that a page shows examples from."""
    rows, problems = split.examples, scored.problems
    if problems:
        gold = _in_words(problems, [problem.gold for problem in problems])
        answers = _in_words(problems, [problem.answers for problem in problems])
    else:
        gold = [next(iter(row.accepted), "") for row in rows]
        answers = model.answers([row.texts for row in rows])
    return {
        "text": [excerpt(TEXT_SEPARATOR.join(row.texts)) for row in rows],
        "gold": gold,
        "answer": answers,
        "cues": [
            sorted(s for cue in shortcuts for s in cue.spans(row, EXCERPT_LENGTH)) for row in rows
        ],
    }


def _in_words(problems: Sequence[Problem], places: Sequence[np.ndarray]) -> list[str]:
    """Each row's class, or those of several labels that apply."""
    if problems[0].label is None:
        return [problems[0].classes[place] for place in places[0]]
    names = np.array([problem.label for problem in problems])
    return [", ".join(names[row == 1]) for row in np.transpose(places)]
