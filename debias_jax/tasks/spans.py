"""Extractive QA: the classes are the passage's words, once for the start and once for the end."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from debias_jax.data.examples import QAExample, Split
from debias_jax.data.files import write_json
from debias_jax.data.ragged import Ragged
from debias_jax.data.words import overlapping, tokenize
from debias_jax.losses.methods import Targets
from debias_jax.metrics import squad
from debias_jax.tasks.interface import Encoded, Shape
from debias_jax.tasks.word_features import WordFeaturizer, WordTexts

_PASSAGE = 1


@dataclasses.dataclass(frozen=True)
class SpanTask:
    max_span: int = 17
    """How many words after its start an answer may end."""
    labels: tuple[str, ...] = ()
    texts: int = 2

    def check(self, split: Split[QAExample]) -> None:
        """Any question that a reader lets through can be answered."""

    def encode(
        self,
        examples: Sequence[QAExample],
        featurizer: WordFeaturizer,
        bias_log_probs: Ragged | None,
    ) -> Encoded:
        texts = featurizer.encode([example.texts for example in examples])

        def targets(rows: np.ndarray, shape: Shape) -> Targets:
            width = shape[_PASSAGE]
            gold = np.zeros((len(rows), 2, width), bool)
            for place, row in enumerate(rows):
                for span in overlapping(texts.offsets[row], examples[row].spans):
                    gold[place, (0, 1), span] = True
            if bias_log_probs is None:
                bias = np.zeros(gold.shape, np.float32)
            else:
                bias = bias_log_probs.take(rows).pad(width).swapaxes(1, 2)
            where = texts.offsets.take(rows).mask(width)
            return Targets(gold, bias, np.stack([where, where], axis=1))

        return Encoded(texts, targets)

    def decode(
        self, examples: Sequence[QAExample], encoded: Encoded, log_probs: Sequence[np.ndarray]
    ) -> dict[str, str]:
        """Each answer is cut from the passage itself, so its spacing and accents are kept."""
        answers = dict.fromkeys((example.id for example in examples), "")
        for row, example in enumerate(examples):
            offsets = cast(WordTexts, encoded.texts).offsets[row]
            if len(offsets):
                first, last = best_span(log_probs[row][:, : len(offsets)], self.max_span)
                answers[example.id] = example.passage[offsets[first, 0] : offsets[last, 1]]
        return answers

    def score(self, examples: Sequence[QAExample], predictions: dict[str, str]) -> dict[str, float]:
        metric = squad.adversarial_squad if _has_variants(examples) else squad.squad
        return metric({e.id: [answer.text for answer in e.answers] for e in examples}, predictions)

    def diagnose(
        self,
        examples: Sequence[QAExample],
        predictions: dict[str, str],
        bias_log_probs: Ragged,
        gates: np.ndarray | None,
    ) -> dict[str, float]:
        """`bias_accuracy`: how often an answer starts in the bias-only model's top sentence."""
        words = tokenize([example.passage for example in examples])
        hits = 0
        for row, example in enumerate(examples):
            starts = [start for start, _ in overlapping(words.offsets[row], example.spans)]
            if starts:
                sentences = words.sentences[row]
                hits += sentences[bias_log_probs[row][:, 0].argmax()] in sentences[starts]
        return {"bias_accuracy": 100 * hits / len(examples)}

    def write(
        self, folder: Path, name: str, examples: Sequence[QAExample], predictions: dict[str, str]
    ) -> None:
        write_json(folder / f"{name}.json", predictions)

    def write_for_user(self, path: Path, split: Split, predictions: dict[str, str]) -> None:
        write_json(path, predictions)


def best_span(log_probs: np.ndarray, max_span: int) -> tuple[int, int]:
    """The likeliest start and end, given `[2, tokens]`, with `0 <= end - start <= max_span`."""
    starts, ends = log_probs
    ends = np.pad(ends, (0, max_span), constant_values=-np.inf)
    scores = starts[:, None] + sliding_window_view(ends, max_span + 1)
    first, length = divmod(int(scores.argmax()), max_span + 1)
    return first, first + length


def _has_variants(examples: Sequence[QAExample]) -> bool:
    """Whether some question is asked again under its id and a suffix, as in Adversarial SQuAD."""
    questions = {example.id: example.question for example in examples}
    groups = squad.group_variants(questions)
    return any(questions[v] == questions[key] for key, variants in groups.items() for v in variants)
