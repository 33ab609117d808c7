"""Extractive QA for a transformer, which reads a long passage in overlapping windows.

A row is `[CLS] question [SEP] window [SEP]`, or the tokenizer's own form of that. Its classes are
the window's pieces and `[CLS]`, which stands for the rest of the passage.
"""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from debias_jax.architectures.span_layout import Candidate, SpanLayout, best_span, follow_words
from debias_jax.data.examples import QAExample
from debias_jax.data.words import overlapping, tokenize
from debias_jax.errors import UserError
from debias_jax.losses.targets import Targets
from debias_jax.models.transformer import TokenInputs
from debias_jax.parts.encoded import Encoded, Outputs, Shape
from debias_jax.ragged import Ragged

_log = logging.getLogger(__name__)


class Markers(NamedTuple):
    """The ids of the special tokens around a pair of texts."""

    before: tuple[int, ...]
    between: tuple[int, ...]
    after: tuple[int, ...]

    @property
    def total(self) -> int:
        return len(self.before + self.between + self.after)


def cut_windows(lengths: np.ndarray, rooms: np.ndarray, overlap: int) -> np.ndarray:
    """`[3, windows]`: the passage of each window, its first piece, and its length."""
    steps = rooms - overlap
    counts = 1 + -(-np.maximum(lengths - rooms, 0) // steps)
    example_index = np.repeat(np.arange(len(lengths)), counts)
    firsts = (np.arange(len(example_index)) - (np.cumsum(counts) - counts)[example_index]) * steps[
        example_index
    ]
    return np.stack(
        [example_index, firsts, np.minimum(rooms[example_index], lengths[example_index] - firsts)]
    )


@dataclasses.dataclass(frozen=True)
class WindowTexts:
    questions: Ragged
    windows: Ragged
    offsets: Ragged
    """The characters of the passage that each piece of a window covers."""
    markers: Markers

    @property
    def lengths(self) -> np.ndarray:
        return (self.questions.lengths + self.windows.lengths + self.markers.total)[:, None]

    def place(self, row: int) -> slice:
        """Where the window lies in its row."""
        start = self.questions.lengths[row] + len(self.markers.before + self.markers.between)
        return slice(start, start + self.windows.lengths[row])

    def extent(self, rows: np.ndarray) -> Shape:
        return (int(self.lengths[rows].max()),)

    @property
    def ids(self) -> Ragged:
        return self._every_row[0]

    @property
    def segments(self) -> Ragged:
        return self._every_row[1]

    def collate(self, rows: np.ndarray, shape: Shape) -> TokenInputs:
        ids, segments = self._joined(rows)
        return TokenInputs(ids.pad(*shape), segments.pad(*shape), ids.mask(*shape))

    @functools.cached_property
    def _every_row(self) -> tuple[Ragged, Ragged]:
        return self._joined(np.arange(len(self.windows)))

    def _joined(self, rows: np.ndarray) -> tuple[Ragged, Ragged]:
        """These rows' ids and segments."""
        before, between, after = (
            Ragged.from_matrix(np.tile(np.array(ids, np.int32), (len(rows), 1)))
            for ids in self.markers
        )
        question = Ragged.join([before, self.questions.take(rows), between])
        ids = Ragged.join([question, self.windows.take(rows), after])
        ends = np.repeat(ids.starts + question.lengths, ids.lengths)
        segments = np.arange(len(ids.values)) >= ends
        return ids.with_values(ids.values.astype(np.int32)), ids.with_values(
            segments.astype(np.int8)
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Windows(SpanLayout):
    """One row for each window of a passage."""

    max_tokens: int = 384
    overlap: int = 128
    max_question: int = 64
    empty_windows: float = 1.0
    """The share of the windows with no answer that are trained on."""

    def check_room(self, special_tokens: int) -> None:
        room = self.max_tokens - special_tokens - self.max_question
        if self.overlap >= room:
            raise UserError(
                f"reader.overlap={self.overlap} leaves no room, since a window holds only "
                f"{room} passage tokens beside the longest question. Lower it, or raise "
                "transformer.max_tokens."
            )

    def encode(
        self,
        examples: Sequence[QAExample],
        featurizer: Any,
        biases: Sequence[Ragged] = (),
        *,
        training: bool = False,
    ) -> Encoded:
        self.check_room(featurizer.markers.total)
        questions, _ = featurizer.pieces([example.question for example in examples])
        pieces, offsets = featurizer.pieces([example.passage for example in examples])
        if cut := np.count_nonzero(questions.lengths > self.max_question):
            _log.info("%s question(s) are cut to %d tokens", f"{cut:,}", self.max_question)
        questions = questions.crop(0, np.minimum(questions.lengths, self.max_question))
        rooms = self.max_tokens - featurizer.markers.total - questions.lengths
        windows = cut_windows(pieces.lengths, rooms, self.overlap)

        def spans_in(owner: int, first: int, length: int) -> list[tuple[int, int]]:
            spans = overlapping(offsets[owner], examples[owner].spans)
            return [(a - first, b - first) for a, b in spans if first <= a and b < first + length]

        if training and self.empty_windows < 1:
            drawn = np.random.default_rng(0).random(windows.shape[1]) < self.empty_windows
            answered = np.array([bool(spans_in(*window)) for window in windows.T])
            has_none = np.array([not example.spans for example in examples])[windows[0]]
            windows = windows[:, answered | drawn | has_none]
        example_index, firsts, lengths = windows
        texts = WindowTexts(
            questions.take(example_index),
            pieces.take(example_index).crop(firsts, lengths),
            offsets.take(example_index).crop(firsts, lengths),
            featurizer.markers,
        )
        words: Any = biases and tokenize([example.passage for example in examples]).offsets

        def targets(rows: np.ndarray, shape: Shape) -> Targets:
            gold, where = np.zeros((2, len(rows), 2, *shape), bool)
            padded = np.zeros((len(biases), *gold.shape), np.float32)
            where[..., 0] = True
            for at, row in enumerate(rows):
                (owner, first, length), place = windows[:, row], texts.place(row)
                where[at, :, place] = True
                spans = spans_in(owner, first, length)
                for span in np.array(spans) + place.start if spans else [(0, 0)]:
                    gold[at, (0, 1), span] = True
                for bias, target in zip(biases, padded[:, at], strict=True):
                    scores = follow_words(bias[owner], words[owner], offsets[owner])
                    target[:, 0], target[:, place] = _cut_bias(scores, first, length)
            return Targets(gold, tuple(padded), where)

        return Encoded(texts, targets, example_index)

    def decode(
        self, examples: Sequence[QAExample], encoded: Encoded, outputs: Outputs, max_span: int
    ) -> dict[str, Candidate]:
        """The likeliest span of all windows, cut from the passage by its characters.

        A question has no answer only as surely as its least empty window has none.
        """
        texts = cast(WindowTexts, encoded.tokens or encoded.texts)
        best = {example.id: (-np.inf, "") for example in examples}
        empty = dict.fromkeys(best, 0.0)
        for row, owner in enumerate(cast(np.ndarray, encoded.example_index)):
            example, offsets = examples[owner], texts.offsets[row]
            empty[example.id] = min(empty[example.id], outputs["log_probs"][row][:, 0].sum())
            if len(offsets):
                log_probs = outputs["log_probs"][row][:, texts.place(row)]
                first, last = best_span(log_probs, max_span)
                score = log_probs[0, first] + log_probs[1, last]
                if score > best[example.id][0]:
                    best[example.id] = score, example.passage[offsets[first, 0] : offsets[last, 1]]
        return {
            key: Candidate(answer.strip(), float(empty[key] - score))
            for key, (score, answer) in best.items()
        }


def _cut_bias(scores: np.ndarray, first: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The bias of `[CLS]`, and of a window's pieces.

    `[CLS]` gets the mean probability of the pieces outside, or if there are none, of those inside.
    Their sum would tilt even a uniform bias, and the model would unlearn that a window is empty.
    """
    inside = scores[first : first + length]
    outside = np.delete(scores, np.s_[first : first + length], axis=0)
    others = next((part for part in (outside, inside) if len(part)), np.zeros((1, 2)))
    return np.logaddexp.reduce(others, axis=0) - np.log(len(others)), inside.T
