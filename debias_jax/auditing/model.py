"""The model that is audited: which rows it is scored on, how well it does, and when it flips."""

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from debias_jax.auditing.leanings import Readings, Search
from debias_jax.auditing.trials import Trial
from debias_jax.auditing.vocabulary import Vocabulary
from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import QAExample, Split, TextExample
from debias_jax.data.formats.columns import Columns
from debias_jax.data.labels import (
    AmbiguousLabels,
    LabelMap,
    in_order,
    match_labels,
    one_of_each_class,
)
from debias_jax.data.sampling import some_of
from debias_jax.errors import UserError, suggest
from debias_jax.metrics.comparison import leans
from debias_jax.metrics.intervals import Z_95
from debias_jax.metrics.problems import Problem
from debias_jax.progress import silenced
from debias_jax.runs.opened import OpenedModel
from debias_jax.shortcuts import edits, stress
from debias_jax.shortcuts.phrases import Tokens
from debias_jax.shortcuts.stress import StressSet
from debias_jax.text import normalize_name, normalize_value

_log = logging.getLogger(__name__)

_FEW_ANSWERS = 10
_ROWS_FOR_ERRORS, _ROWS_FOR_WORDS = 1_000, 10_000


class Results(NamedTuple):
    """What asking a model showed."""

    facts: dict[str, Any]
    """What `audit.json` says of the model."""
    is_on_test: bool
    scores: Mapping[str | None, Mapping[int, float]]
    """By row, under None and under each of several labels. Empty if its labels are ambiguous."""
    flips: Mapping[str, dict[str, Any]] | None = None
    """By spec. None for a column of predictions, which cannot answer an edited row."""

    def by_shortcut(self, trial: Trial) -> dict[str, Any]:
        """The model's score where a shortcut is right, and where it is wrong."""
        return {
            name: {"rows": len(scores), "score": 100 * fmean(scores) if scores else None}
            for name, scores in zip(("where_right", "where_wrong"), self._sides(trial), strict=True)
        }

    def leans_on(self, trials: Sequence[Trial]) -> dict[str, bool] | None:
        """For each spec: whether its edit flips the model, or without one, whether it fails too."""
        if self.flips is None:
            return None
        flipped = {spec: leans(flips) for spec, flips in self.flips.items()}
        return {trial.spec: True for trial in trials if self._fails_with(trial)} | flipped

    def _fails_with(self, trial: Trial) -> bool:
        right, wrong = self._sides(trial)
        if not (right and wrong):
            return False
        error = np.std(right + wrong) * (1 / len(right) + 1 / len(wrong)) ** 0.5
        return bool(fmean(right) - fmean(wrong) > Z_95 * error)

    def _sides(self, trial: Trial) -> tuple[list[float], list[float]]:
        is_right = trial.check.is_right if trial.check and self.is_on_test else None
        if is_right is None:
            is_right = dict(enumerate(trial.is_right))
        scores = self.scores.get(trial.label, {})
        pairs = [(is_right[row], score) for row, score in scores.items() if row in is_right]
        return [s for right, s in pairs if right], [s for right, s in pairs if not right]


@dataclasses.dataclass(frozen=True)
class AuditedModel:
    """An opened model, with the rows that it is asked about."""

    opened: OpenedModel
    train: Split
    split: Split
    """The test file if there is one, and else the training file."""
    rows: list[int]
    rows_seen: int
    """How many of the split's rows it was trained on or chosen by."""
    columns: Columns
    label_map: LabelMap

    @classmethod
    def of(
        cls,
        opened: OpenedModel,
        train: Split,
        test: Split | None,
        columns: Columns,
        label_map: LabelMap,
        most: int,
    ) -> "AuditedModel":
        """A model that knows its training rows gets all the others, and any other a sample."""
        split = test or train
        opened.check_suits(split)
        unseen = set(map(id, opened.unseen(split).examples))
        if not (rows := [row for row, e in enumerate(split.examples) if id(e) in unseen]):
            raise UserError(
                f"{opened.name} was trained on or chosen by every row of {split.source}. Give "
                "--test a file of other rows."
            )
        rows_seen = len(split.examples) - len(rows)
        rows = some_of(rows, most) if opened.seen is None else rows
        return cls(opened, train, split, rows, rows_seen, columns, label_map)

    @property
    def examples(self) -> list[Any]:
        return [self.split.examples[row] for row in self.rows]

    def leanings(
        self, corpus: Corpus, lexicons: Sequence[Tokens], max_calls: int
    ) -> dict[str, Any]:
        """A classifier's `leans_on`, which needs labels that can be matched to the file's."""
        if not (max_calls and corpus.labels):
            return {}
        scored = some_of(self.examples, _ROWS_FOR_ERRORS)
        rows = some_of(self.split.examples, _ROWS_FOR_WORDS)
        try:
            problems = self._problems(scored)
        except AmbiguousLabels:
            return {}
        outcomes = list(corpus.labels)
        if self.train.label_names:
            outcomes = [name for problem in problems for name in problem.names]

        def ask(new: Sequence[Any]) -> Readings:
            # Beside the scored rows, a function's answers are matched as they were there.
            with silenced():
                found = self._problems([*new, *scored])
            answers = np.hstack([np.eye(len(p.classes), dtype=bool)[p.answers] for p in found])
            tables: list[Any] = [problem.probabilities for problem in found]
            probabilities = 1.0 * answers if tables[0] is None else np.hstack(tables)
            return Readings(*(t[: len(new), : len(outcomes)] for t in (probabilities, answers)))

        _log.info("Looking for what %s leans on, in at most %d calls", self.opened.name, max_calls)
        vocabulary = Vocabulary.of(rows, _gold(rows, corpus.labels), lexicons)
        neutral_words = edits.neutral_words(edits.labelled_sample(corpus))
        search = Search(ask, vocabulary, outcomes, neutral_words, max_calls)
        return search.run(scored, _gold(scored, corpus.labels))

    def abstentions(self, unanswerable: Split, most: int) -> dict[str, Any]:
        """How often a reader gives no answer, to questions that have none and to the others."""
        if not (rows := some_of(self.opened.unseen(unanswerable).examples, most)):
            return {}
        sets = {"unanswerable": rows, "answerable": self.examples}
        answers = {k: self.opened.answers([row.texts for row in v]) for k, v in sets.items()}
        return {"model_abstains": {k: 100 * v.count("") / len(v) for k, v in answers.items()}}

    def results(self, stress_sets: Sequence[StressSet]) -> Results:
        opened, examples = self.opened, self.examples
        changed = [row for edited in stress_sets for versions in edited.rows for row in versions]
        asked = [*examples, *changed]
        _log.info("Asking %s about %d rows and their edits", opened.name, len(examples))
        facts = {
            "run": opened.name,
            "model_origin": opened.origin,
            "model_rows": {
                "source": self.split.source,
                "asked": len(examples),
                "seen": self.rows_seen,
                "truncated": opened.truncated([row.texts for row in examples]),
            },
        } | _constant(opened.answers([row.texts for row in asked]))
        try:
            scores, mapping = self._score(asked)
        except AmbiguousLabels as error:
            scores, mapping, scorer = {}, {}, None
            facts["model_labels_problem"] = str(error)
        else:
            by_identity = dict(zip(map(id, asked), scores[None], strict=True))
            scorer = lambda row, _: by_identity[id(row)]  # noqa: E731
        by_row = {label: dict(zip(self.rows, s, strict=False)) for label, s in scores.items()}
        if scores:
            facts |= _score_facts(by_row, mapping, self.split)
        measured = stress.measure(
            stress_sets, functools.partial(opened.answers, among=mapping), scorer
        )
        for figures in measured:
            del figures["row_flips"]  # They only serve to pair two models.
        flips = {edited.spec: flips for edited, flips in zip(stress_sets, measured, strict=True)}
        return Results(facts, self.split is not self.train, by_row, flips)

    def _score(self, rows: list[Any]) -> tuple[dict[str | None, list[float]], dict[str, str]]:
        """Each row's score, also for each of several labels, and how the labels were matched."""
        opened, train = self.opened, self.train
        if isinstance(rows[0], QAExample):
            answers = opened.answers([row.texts for row in rows])
            return {None: list(map(stress.score, rows, answers))}, {}
        problems = self._problems(rows)
        right = {problem.label: problem.is_right[: len(rows)] for problem in problems}
        right[None] = np.all(list(right.values()), axis=0)
        has_mapping = opened.is_multi_label or not train.label_names
        split = self._beside_every_class(rows)
        mapping = opened.label_mapping(split, self.columns, self.label_map) if has_mapping else {}
        return {label: found.astype(float).tolist() for label, found in right.items()}, mapping

    def _problems(self, rows: Sequence[Any]) -> tuple[Problem, ...]:
        """The model's answers in the file's words. These rows are the first."""
        return self.opened.problems(self._beside_every_class(rows), self.columns, self.label_map)

    def _beside_every_class(self, rows: Sequence[Any]) -> Split:
        """Labels are matched against all of the file's classes, which a few rows may not have."""
        return dataclasses.replace(self.train, examples=[*rows, *self._of_each_class])

    @functools.cached_property
    def _of_each_class(self) -> list[TextExample]:
        return one_of_each_class(self.train)


def _gold(rows: Sequence[Any], labels: Sequence[str]) -> np.ndarray:
    """`[rows, outcomes]`: each class, or each of several labels not applying and applying."""
    if isinstance(rows[0], TextExample):
        return np.array([[row.label == label for label in labels] for row in rows])
    applies = np.array([[label in row.labels for label in labels] for row in rows])
    return np.stack([~applies, applies], axis=-1).reshape(len(rows), -1)


def take_predictions(
    name: str, train: Split, test: Split | None, columns: Columns, label_map: LabelMap
) -> Results:
    """Scores a column of predictions, and takes it out of the rows, since it is no shortcut.

    The test file's column is scored if it has one.
    """
    if train.label_names:
        raise UserError("--predictions holds one label a row. For several labels, give --model.")
    in_train, in_test = (split and _take_column(split, name) for split in (train, test))
    split, answers = (test, in_test) if test and in_test else (train, in_train)
    if answers is None:
        others = train.examples[0].columns
        hint = suggest(name, others) if others else "Add it to the file."
        raise UserError(f"{train.source} has no column {name} beside its text and label. {hint}")
    if not answers:
        raise UserError(f"{train.source}: its column {name} is empty. Fill it with predictions.")
    classes, distinct = in_order(train), sorted(set(answers.values()))
    if len(distinct) > max(2 * len(classes), _FEW_ANSWERS):
        raise UserError(
            f"{split.source}: its column {name} has {len(distinct):,} different values. "
            "Give --predictions a column of labels, not of scores."
        )
    facts = {"run": f"the column {name}"} | _constant(list(answers.values()))
    try:
        mapping = match_labels(
            distinct,
            classes,
            label_map,
            is_complete=False,
            class_numbers=train.class_numbers,
            is_nli=columns.is_nli,
        )
    except AmbiguousLabels as error:
        return Results(facts | {"model_labels_problem": str(error)}, split is test, {})
    right = {row: float(mapping.get(a) == split.examples[row].label) for row, a in answers.items()}
    scores: dict[str | None, dict[int, float]] = {None: right}
    return Results(facts | _score_facts(scores, mapping, split), split is test, scores)


def _take_column(split: Split, name: str) -> dict[int, str] | None:
    """The cells that are filled, by row, or None if the split has no such column."""
    key, others = normalize_name(name), [dict(row.columns or {}) for row in split.examples]
    if not any(key in cells for cells in others):
        return None
    cells = [normalize_value(row.pop(key, "")) for row in others]
    split.examples = [r._replace(columns=c) for r, c in zip(split.examples, others, strict=True)]
    return {row: cell for row, cell in enumerate(cells) if cell}


def _constant(answers: Sequence[str]) -> dict[str, Any]:
    is_constant = len(answers) > 1 and len(set(answers)) == 1
    return {"model_constant": answers[0]} if is_constant else {}


def _score_facts(
    scores: Mapping[str | None, Mapping[int, float]], mapping: Mapping[str, str], split: Split
) -> dict[str, Any]:
    means = {label: 100 * fmean(by_row.values()) for label, by_row in scores.items()}
    score = {"source": split.source, "rows": len(scores[None]), "score": means.pop(None)}
    renamed = {k: v for k, v in mapping.items() if normalize_value(k) != normalize_value(v)}
    return {"model_score": score | ({"labels": means} if means else {}), "model_labels": renamed}
