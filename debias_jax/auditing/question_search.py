"""Tries bias-only readers on questions, each on passages that it has not seen.

A shortcut is right if an answer starts in its top sentence. The baseline is that sentence's share
of the passage, which an answer at a random place has.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from debias_jax.auditing.trials import Check, Figure, Trial
from debias_jax.data.examples import QAExample
from debias_jax.data.words import TopWords, top_words
from debias_jax.shortcuts import tfidf, word_groups
from debias_jax.storage.files import assign_folds

READERS: dict[str, Callable[[Sequence[QAExample]], Any]] = {
    "position": functools.partial(
        word_groups.WordGroupBias.fit, grouper=word_groups.sentence_numbers
    ),
    "tfidf": functools.partial(tfidf.TfidfBias.fit, filtered=False),
    "tfidf_filtered": functools.partial(tfidf.TfidfBias.fit, filtered=True),
}
BANK = ("position", "tfidf")


def attempt(spec: str, train: Sequence[QAExample], test: Sequence[QAExample] = ()) -> Trial:
    halves = np.array(assign_folds([example.passage for example in train], 2), bool)
    by_row: dict[int, TopWords] = {}
    confidence = np.zeros(len(train))
    for side in (halves, ~halves):
        reader = READERS[spec](list(itertools.compress(train, ~side)))
        rows, unseen = np.flatnonzero(side).tolist(), list(itertools.compress(train, side))
        bias = reader.predict(unseen)
        by_row |= zip(rows, top_words(unseen, bias), strict=True)
        confidence[rows] = [np.ptp(bias[at][:, 0]) for at in range(len(rows))]
    tops = [by_row[row] for row in range(len(train))]
    figure = _figure(tops)
    check = Check(figure, _figure(list(top_words(test, reader.predict(test))))) if test else None
    is_right = np.array([top.is_right for top in tops])
    return Trial(spec, [top.text for top in tops], is_right, confidence, [figure], check)


def _figure(tops: Sequence[TopWords]) -> Figure:
    is_right, shares = np.array([(top.is_right, top.share) for top in tops]).T
    return Figure.of("accuracy", shares.mean(), is_right - shares)
