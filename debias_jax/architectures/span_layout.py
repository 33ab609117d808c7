"""How a reader's rows and classes are laid out. By default, the classes are a passage's words."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from debias_jax.data.examples import QAExample
from debias_jax.data.words import overlapping, tokenize
from debias_jax.losses.targets import Targets
from debias_jax.parts.encoded import Encoded, Outputs, Shape
from debias_jax.ragged import Ragged

_PASSAGE = 1


class Candidate(NamedTuple):
    """A question's likeliest answer."""

    answer: str
    doubt: float = -np.inf
    """The log-odds of no answer against this one, if the layout has such a class."""


class SpanLayout:
    """One row for each question, with its whole passage."""

    def encode(
        self,
        examples: Sequence[QAExample],
        featurizer: Any,
        biases: Sequence[Ragged] = (),
        *,
        training: bool = False,
    ) -> Encoded:
        texts = featurizer.encode([example.texts for example in examples])
        if any((bias.lengths != texts.offsets.lengths).any() for bias in biases):
            # A stored model keeps its own words, which may be longer than the bias's.
            words = tokenize([example.passage for example in examples]).offsets
            biases = [_for_tokens(bias, words, texts.offsets) for bias in biases]

        def targets(rows: np.ndarray, shape: Shape) -> Targets:
            width = shape[_PASSAGE]
            gold = np.zeros((len(rows), 2, width), bool)
            for place, row in enumerate(rows):
                for span in overlapping(texts.offsets[row], examples[row].spans):
                    gold[place, (0, 1), span] = True
            padded = tuple(bias.take(rows).pad(width).swapaxes(1, 2) for bias in biases)
            where = texts.offsets.take(rows).mask(width)
            return Targets(gold, padded, np.stack([where, where], axis=1))

        return Encoded(texts, targets)

    def decode(
        self, examples: Sequence[QAExample], encoded: Encoded, outputs: Outputs, max_span: int
    ) -> dict[str, Candidate]:
        """Each answer is cut from the passage itself, so its spacing and accents are kept."""
        answers = dict.fromkeys((example.id for example in examples), Candidate(""))
        for row, example in enumerate(examples):
            offsets = cast(Any, encoded.texts).offsets[row]
            if len(offsets):
                first, last = best_span(outputs["log_probs"][row][:, : len(offsets)], max_span)
                answers[example.id] = Candidate(
                    example.passage[offsets[first, 0] : offsets[last, 1]]
                )
        return answers


def best_span(log_probs: np.ndarray, max_span: int) -> tuple[int, int]:
    """The likeliest start and end, given `[2, tokens]`, with `0 <= end - start <= max_span`."""
    starts, ends = log_probs
    ends = np.pad(ends, (0, max_span), constant_values=-np.inf)
    scores = starts[:, None] + sliding_window_view(ends, max_span + 1)
    first, length = divmod(int(scores.argmax()), max_span + 1)
    return first, first + length


def follow_words(scores: np.ndarray, words: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """Gives each token the scores of the word in which it starts, given the offsets of both."""
    if not len(words):
        return np.zeros((len(tokens), 2))
    return scores[np.maximum(np.searchsorted(words[:, 0], tokens[:, 0], "right") - 1, 0)]


def _for_tokens(bias: Ragged, words: Ragged, tokens: Ragged) -> Ragged:
    rows = [follow_words(bias[row], words[row], tokens[row]) for row in range(len(tokens))]
    return Ragged.from_lengths(np.concatenate(rows, dtype=np.float32), tokens.lengths)
