"""The search for shortcuts in a table: cheap bias-only models, each tried on rows it never saw."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from debias_jax.auditing.trials import Check, GainEstimate, TransferStatus, Trial, judge, yules_q
from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import Split
from debias_jax.data.formats.columns import Columns
from debias_jax.data.labels import class_names
from debias_jax.data.loading import read_labelled_text, read_split
from debias_jax.data.shortcut import Shortcut
from debias_jax.errors import UserError
from debias_jax.shortcuts import cue_model, specs
from debias_jax.shortcuts.cue_model import CueTable, Labelled
from debias_jax.shortcuts.phrases import Tokens
from debias_jax.shortcuts.top_features import Cue, class_counts, top_features
from debias_jax.text import normalize_name, normalize_value

_CUES_SHOWN, _CUES_CHECKED = 15, 100
_UNBALANCED = 1.5
"""How many times as large as the smallest class the largest must be."""
_NO_EVIDENCE = 0.1
_OF_EACH_TEXT = ("first_token", "last_token", "length", "negation")


@dataclasses.dataclass(frozen=True)
class AuditedTable:
    """A file of labelled text, and the test file in which its cues are checked."""

    train: Split
    test: Split | None
    labels: tuple[str, ...]
    fields: tuple[str, ...]

    kinds: ClassVar = specs.FOR_CLASSES
    always_stressed: ClassVar[tuple[str, ...]] = ()
    unanswerable: ClassVar[Sequence[Any]] = ()

    @classmethod
    def read(
        cls, source: str, test: str | None, columns: Columns, data_dir: Path | None
    ) -> "AuditedTable":
        columns = columns._replace(others=None)
        train = read_split(read_labelled_text, source, data_dir, name="train", columns=columns)
        labels = train.label_names or class_names(train)
        if test is None:
            return cls(train, None, labels, columns.text)
        columns = columns._replace(multi_label=bool(train.label_names))
        tested = read_split(read_labelled_text, test, data_dir, name="dev", columns=columns)
        return cls(train, _with_labels(tested, train, labels), labels, columns.text)

    def sampled(self) -> "AuditedTable":
        """The same rows, since a table is searched whole."""
        return self

    @property
    def corpus(self) -> Corpus:
        return Corpus({"train": self.train}, self.labels)

    def facts(self) -> dict[str, Any]:
        """What `audit.json` says of the labels."""
        problems = Labelled.problems(self.train.examples, self.labels)
        if not self.train.label_names:
            return _majority(problems[0])
        facts = {
            p.name: _majority(p) | {"rows": int(sum(p.classes == 0)), "too_rare": p.is_too_rare}
            for p in problems
        }
        return {"labels": facts}

    def trials(self, user_shortcuts: Sequence[Shortcut]) -> Iterator[Trial]:
        """The user's shortcuts, every built-in one, and the most telling words, for each label."""
        if not (searches := self._searches()):
            return
        words = []
        for shortcut in [*user_shortcuts, *self._default_shortcuts()]:
            features = _featurize(shortcut, searches[0].train, self.test)
            yield from (search.attempt(shortcut, features) for search in searches)
            if shortcut.is_whole_text and shortcut not in user_shortcuts:
                words.append(features)
        for search in searches:
            yield from search.token_trials(_Features.joined(words), self.fields)

    def _searches(self) -> list["_Search"]:
        trains = Labelled.problems(self.train.examples, self.labels)
        tests: Sequence[Labelled | None] = [None] * len(trains)
        if self.test:
            tests = Labelled.problems(self.test.examples, self.labels)
        pairs = zip(trains, tests, strict=True)
        return [_Search(train, test) for train, test in pairs if not train.is_too_rare]

    def _default_shortcuts(self) -> list[Shortcut]:
        names = dict.fromkeys(name for row in self.train.examples for name in row.columns or ())
        tried = [f"column:{name}" for name in names if name]
        tried += [f"{kind}:{field}" for kind in _OF_EACH_TEXT for field in self.fields]
        tried += ["overlap"] if len(self.fields) > 1 else []
        tried += [f"field:{field}" for field in self.fields]
        return [specs.parse(spec, self.kinds, self.fields) for spec in tried]


def _majority(train: Labelled) -> dict[str, Any]:
    sizes = np.bincount(train.classes)
    rate = 100 * float(sizes.max() / sizes.sum())
    return {"majority_label": train.labels[int(sizes.argmax())], "majority_rate": rate}


def _with_labels(test: Split, train: Split, labels: tuple[str, ...]) -> Split:
    """The test file's rows, with their labels spelt as the training file's are."""
    if bool(test.label_names) != bool(train.label_names):
        raise UserError(
            f"{test.source} has several labels in a row, and {train.source} has one. Give both "
            "files the same kind of label."
        )
    if train.label_names:
        keys = [set(map(normalize_value, row.labels)) for row in test.examples]
        rows = [
            row._replace(labels=tuple(name for name in labels if normalize_value(name) in found))
            for row, found in zip(test.examples, keys, strict=True)
        ]
        return dataclasses.replace(test, examples=rows, label_names=labels)
    names = {normalize_value(label): label for label in labels}
    rows = [row._replace(label=names.get(normalize_value(row.label))) for row in test.examples]
    if len({row.label for row in rows} - {None}) < 2:
        raise UserError(
            f"{test.source}: it has fewer than two of the labels {', '.join(labels)}. Name its "
            "labels as --train does."
        )
    test.examples = rows
    unknown = [row.id for row in rows if row.label is None]
    test.drop(unknown, "row(s) with a label that --train lacks left out")
    return test


class _Features(NamedTuple):
    """Which rows of each file have which cues."""

    names: list[tuple[str, str]]
    """Each cue's text or column, and the cue."""
    train: sparse.csr_matrix
    test: sparse.csr_matrix
    test_rows: np.ndarray
    """The test file's rows that `test` has, which are those that can show whether a cue holds."""

    @classmethod
    def joined(cls, parts: Sequence["_Features"]) -> "_Features":
        return cls(
            [name for part in parts for name in part.names],
            sparse.hstack([part.train for part in parts], "csr"),
            sparse.hstack([part.test for part in parts], "csr"),
            parts[0].test_rows,
        )

    def take(self, columns: Sequence[int]) -> "_Features":
        names = [self.names[at] for at in columns]
        return _Features(names, self.train[:, columns], self.test[:, columns], self.test_rows)


def _featurize(shortcut: Shortcut, train: Labelled, test: Split | None) -> _Features:
    table = CueTable.of_shortcut(shortcut, train)
    names = table.split_names([*shortcut.fields, *(shortcut.columns or ())])
    examples = test.examples if test else []
    keys = list(map(normalize_name, shortcut.columns or ()))
    if not all(any((row.columns or {}).get(key) for row in examples) for key in keys):
        examples = []
    matrix = table.transform(shortcut, examples, train)
    # A blank or a new value says nothing about those that training saw.
    rows = np.flatnonzero(matrix.getnnz(axis=1)) if keys else np.arange(len(examples))
    return _Features(names, table.matrix, matrix[rows], rows)


@dataclasses.dataclass(frozen=True)
class _Search:
    """The trials of one problem: the classes, or one of several labels."""

    train: Labelled
    test: Labelled | None

    def attempt(self, shortcut: Shortcut, features: _Features) -> Trial:
        return self._trial(shortcut, features, cue_model.out_of_fold(features.train, self.train))

    def token_trials(self, words: _Features, fields: tuple[str, ...]) -> Iterator[Trial]:
        """The few strongest words and phrases, and the strongest of those that break.

        They are chosen afresh in each fold, or the choice would flatter them.
        """
        words = words.take([at for at, name in enumerate(words.names) if Tokens.can_list(name[1])])
        most = max(8, 2 * len(self.train.labels))
        status = self._status_of_cues(words)

        def strongest(rows: sparse.csr_matrix, classes: np.ndarray) -> list[int]:
            return [cue.column for cue in top_features(rows, classes, words.names, most)]

        def broken(rows: sparse.csr_matrix, classes: np.ndarray) -> list[int]:
            cues = top_features(rows, classes, words.names, max(most, _CUES_CHECKED))
            return [cue.column for cue in cues if status(cue, classes) == "breaks"][:most]

        tried: list[list[int]] = [[]]
        for select in (strongest, broken) if self.test else (strongest,):
            if (columns := select(words.train, self.train.classes)) not in tried:
                tried.append(columns)
                shortcut = Tokens.listing([words.names[at][1] for at in columns], fields)
                evidence = cue_model.out_of_fold(words.train, self.train, select)
                yield self._trial(shortcut, words.take(columns), evidence)

    def _trial(self, shortcut: Shortcut, features: _Features, evidence: np.ndarray) -> Trial:
        train, sizes = self.train, np.bincount(self.train.classes)
        factor = cue_model.calibration(evidence, train)
        evidence = factor * evidence
        by_majority = 1.0 * (train.classes == sizes.argmax())
        gains = ((evidence + train.log_prior).argmax(axis=1) == train.classes) - by_majority
        balanced = _balanced_accuracy(evidence, train.classes)
        figures = [GainEstimate.of("accuracy", by_majority.mean(), gains), balanced]
        predicted = self._predict(evidence)
        telling = top_features(features.train, train.classes, features.names, _CUES_SHOWN)
        return Trial(
            shortcut,
            answers=[train.labels[number] for number in predicted],
            is_right=predicted == train.classes,
            confidence=evidence.max(axis=1),
            figures=figures[::-1] if self._is_unbalanced else figures,
            check=self._check(features, balanced, factor) if self.test else None,
            cues=[self._describe(features, cue) for cue in telling],
            label=train.name,
        )

    @functools.cached_property
    def _is_unbalanced(self) -> bool:
        sizes = np.bincount(self.train.classes)
        return bool(sizes.max() > _UNBALANCED * sizes.min())

    def _predict(self, evidence: np.ndarray) -> np.ndarray:
        predicted = (evidence + self.train.log_prior).argmax(axis=1)
        # With the prior, a shortcut to a rare class would always answer the commonest.
        is_overruled = self._is_unbalanced & _is_decided(evidence)
        return np.where(is_overruled, evidence.argmax(axis=1), predicted)

    def _test_classes(self, features: _Features) -> np.ndarray:
        return self.test.classes[features.test_rows] if self.test else np.zeros(0, int)

    def _check(self, features: _Features, in_train: GainEstimate, factor: float) -> Check:
        train, gold = self.train, self._test_classes(features)
        present, classes = np.unique(gold, return_inverse=True)
        if len(present) < 2:
            return Check(in_train, None, {})
        count = len(train.labels)
        evidence = factor * cue_model.evidence(features.train, train.classes, features.test, count)
        is_right = (self._predict(evidence) == gold).tolist()
        by_row = dict(zip(features.test_rows.tolist(), is_right, strict=True))
        return Check(in_train, _balanced_accuracy(evidence[:, present], classes), by_row)

    def _status_of_cues(self, features: _Features) -> Callable[[Cue, np.ndarray], TransferStatus]:
        """A judge of any cue, given the classes of the training rows that it was found in."""
        gold, count = self._test_classes(features), len(self.train.labels)
        counts, sizes = class_counts(features.test, gold, count), np.bincount(gold, minlength=count)

        def status(cue: Cue, classes: np.ndarray) -> TransferStatus:
            there, label = counts[cue.column], cue.favours
            if not there.any() or not 0 < sizes[label] < len(gold):
                return "absent"
            return judge(
                yules_q(cue.agreeing, cue.rows, np.sum(classes == label), len(classes)),
                yules_q(there[label], there.sum(), sizes[label], len(gold)),
            )

        return status

    def _describe(self, features: _Features, cue: Cue) -> dict[str, Any]:
        source, token = features.names[cue.column]
        found: dict[str, Any] = {
            "token": token,
            "in": source,
            "label": self.train.labels[cue.favours],
            "rows": cue.rows,
            "share": 100 * cue.agreeing / cue.rows,
        }
        if len(features.test_rows):
            alone = features.take([cue.column])
            agrees = self._test_classes(alone)[alone.test.getnnz(axis=1) > 0] == cue.favours
            found["test"] = {
                "rows": len(agrees),
                "share": 100 * float(agrees.mean()) if len(agrees) else None,
                "verdict": self._status_of_cues(alone)(cue._replace(column=0), self.train.classes),
            }
        return found


def _is_decided(evidence: np.ndarray) -> np.ndarray:
    return np.ptp(evidence, axis=1) >= _NO_EVIDENCE


def _balanced_accuracy(evidence: np.ndarray, classes: np.ndarray) -> GainEstimate:
    """The accuracy with every class counted equally. Ties and noise count as chance."""
    sizes = np.bincount(classes)
    chance = 1 / len(sizes)
    hits = np.where(_is_decided(evidence), evidence.argmax(axis=1) == classes, chance)
    gains = (hits - chance) * sizes.mean() / sizes[classes]
    return GainEstimate.of("balanced_accuracy", chance, gains)
