"""The search for shortcuts in questions: bias-only readers, each tried on passages it never saw.

A shortcut is right if an answer starts in its top sentence. The baseline is that sentence's share
of the passage, which an answer at a random place has.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from debias_jax.auditing.trials import Check, GainEstimate, Trial
from debias_jax.data import sampling
from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import QAExample, Split
from debias_jax.data.formats.columns import Columns
from debias_jax.data.loading import read_questions, read_split, unanswerable_in
from debias_jax.data.sampling import assign_folds
from debias_jax.data.shortcut import Shortcut
from debias_jax.data.words import TopWords, top_words
from debias_jax.errors import UserError
from debias_jax.shortcuts import specs
from debias_jax.shortcuts.questions import SentenceShortcut
from debias_jax.text import normalize_name

_MOST_QUESTIONS = 30_000


@dataclasses.dataclass(frozen=True)
class AuditedQuestions:
    """A file of extractive questions, and the test file in which its shortcuts are checked."""

    train: Split
    test: Split | None
    unanswerable: Sequence[QAExample]
    """Those of the test file, or else of the training file. They have no sentence to find."""

    labels: ClassVar[tuple[str, ...]] = ()
    kinds: ClassVar = specs.FOR_SPANS
    always_stressed: ClassVar[tuple[str, ...]] = ("position", "tfidf")
    """A reader may lean on either, whatever this file's answers do."""

    @classmethod
    def read(
        cls, source: str, test: str | None, _: Columns, data_dir: Path | None
    ) -> "AuditedQuestions":
        def read(name: str, source: str) -> Split:
            return read_split(read_questions, source, data_dir, name=name, unanswerable=True)

        def answered(whole: Split) -> Split:
            split = dataclasses.replace(whole, remarks=dict(whole.remarks))
            unplaced = [example.id for example in split.examples if not example.spans]
            split.drop(unplaced, "question(s) with no placed answer left out of the search")
            return split

        train, tested = read("train", source), read("dev", test) if test else None
        return cls(answered(train), tested and answered(tested), unanswerable_in(tested or train))

    def sampled(self) -> "AuditedQuestions":
        """The same with as many questions as a search needs."""
        test = self.test and sampling.sample(self.test, _MOST_QUESTIONS)
        return AuditedQuestions(
            sampling.sample(self.train, _MOST_QUESTIONS), test, self.unanswerable
        )

    @property
    def corpus(self) -> Corpus:
        return Corpus({"train": self.train}, ())

    def facts(self) -> dict[str, Any]:
        return {}

    def trials(self, user_shortcuts: Sequence[Shortcut]) -> Iterator[Trial]:
        defaults = [specs.parse(spec, self.kinds, ()) for spec in self.always_stressed]
        for shortcut in {s.spec: s for s in [*user_shortcuts, *defaults]}.values():
            if not isinstance(shortcut, SentenceShortcut):
                raise UserError(
                    f"The shortcut {shortcut.spec} is for labelled text. Give --text and --label."
                )
            yield self._attempt(shortcut)

    def _attempt(self, shortcut: SentenceShortcut) -> Trial:
        train = self.train.examples
        halves = np.array(assign_folds([normalize_name(e.passage) for e in train], 2), bool)
        by_row: dict[int, TopWords] = {}
        confidence = np.zeros(len(train))
        for side in (halves, ~halves):
            reader = shortcut.reader(list(itertools.compress(train, ~side)))
            rows = np.flatnonzero(side).tolist()
            unseen = [train[row] for row in rows]
            bias = reader.predict(unseen)
            by_row |= zip(rows, top_words(unseen, bias), strict=True)
            confidence[rows] = [np.ptp(bias[at][:, 0]) for at in range(len(rows))]
        tops = [by_row[row] for row in range(len(train))]
        figure, check = _accuracy(tops), None
        if self.test:
            there = list(top_words(self.test.examples, reader.predict(self.test.examples)))
            check = Check(figure, _accuracy(there), dict(enumerate(top.is_right for top in there)))
        is_right = np.array([top.is_right for top in tops])
        return Trial(shortcut, [top.text for top in tops], is_right, confidence, [figure], check)


def _accuracy(tops: Sequence[TopWords]) -> GainEstimate:
    is_right, shares = np.array([(top.is_right, top.share) for top in tops]).T
    return GainEstimate.of("accuracy", shares.mean(), is_right - shares)
