"""What a reader does to its scores before it answers: it may divide by a bias, and abstain."""

import dataclasses
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from debias_jax.data.examples import QAExample
from debias_jax.errors import UserError
from debias_jax.parts import Encoded, Task
from debias_jax.parts.encoded import Outputs
from debias_jax.runs.components import Components
from debias_jax.runs.prepare import Prepared
from debias_jax.shortcuts.tfidf import SentenceBias
from debias_jax.tasks.spans import SpanTask


def check_divisor(components: Components) -> None:
    """Only a TF-IDF bias can be stored with a reader."""
    kinds = [type(bias) for _, bias in components.biases]
    if components.method.bias_power and kinds != [SentenceBias]:
        raise UserError("A reader can divide only by one bias, tfidf or tfidf_filtered. Give that.")


def with_divisor(prepared: Prepared, power: float) -> Task:
    if not power:
        return prepared.task
    ((_, bias),) = prepared.components.biases
    divisor = cast(SentenceBias, bias).fit(prepared.corpus)
    return dataclasses.replace(cast(SpanTask, prepared.task), divisor=divisor, bias_power=power)


def with_threshold(
    task: Any, examples: Sequence[QAExample], encoded: Encoded, outputs: Outputs
) -> SpanTask:
    """The task with the threshold for abstaining that has the best F1 on these held-out rows."""
    found = task.candidates(examples, encoded, outputs)
    answers, doubts = zip(*(found[example.id] for example in examples), strict=True)
    gains = [
        task.score_answer(example, answer).f1 - task.score_answer(example, "").f1
        for example, answer in zip(examples, answers, strict=True)
    ]
    return dataclasses.replace(task, no_answer_threshold=best_threshold(doubts, gains))


def best_threshold(doubts: Sequence[float], gains: Sequence[float]) -> float:
    """The most doubt with which to answer, given what answering gains on each question."""
    values, places = np.unique(np.clip(doubts, -1e4, 1e4), return_inverse=True)
    totals = np.r_[0, np.bincount(places, gains).cumsum()]
    edges = np.r_[values[0] - 1, (values[:-1] + values[1:]) / 2, values[-1] + 1]
    return float(edges[totals.argmax()])
