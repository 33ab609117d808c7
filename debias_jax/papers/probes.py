"""Vasko's three probes (section 3.4): questions cut down until only a heuristic could answer."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from debias_jax.data.examples import QAExample, Split
from debias_jax.data.words import tokenize
from debias_jax.papers.taggers import sentence_vectors
from debias_jax.runs.trained import TrainedModel
from debias_jax.tasks.spans import SpanTask

_QUESTION_WORD = re.compile(r"\b(what|which|who|whom|whose|when|where|why|how)\b", re.IGNORECASE)


class ProbeResult(NamedTuple):
    candidates: int
    solved: set[str]
    """The ids of the questions that are still answered exactly."""


def run_probes(
    model: TrainedModel, examples: Sequence[QAExample], data_dir: Path | None
) -> dict[str, ProbeResult]:
    encoder = model.settings.helpers.sentence_encoder
    probed = {
        "most_similar_sentence": most_similar_sentence(examples, encoder, data_dir),
        "question_word": question_word(examples),
        "empty_question": [example._replace(question="") for example in examples],
    }
    results = {}
    for name, cut in probed.items():
        answers = model.predict(Split(name, cut)) if cut else {}
        results[name] = ProbeResult(len(cut), exact_among(model, cut, answers))
    return results


def exact_among(
    model: TrainedModel, examples: Sequence[QAExample], answers: dict[str, str]
) -> set[str]:
    task = cast(SpanTask, model.task)
    return {e.id for e in examples if task.score_answer(e, answers[e.id]).exact_match}


def question_word(examples: Sequence[QAExample]) -> list[QAExample]:
    """The questions that have a question word, cut down to the first."""
    found = ((example, _QUESTION_WORD.search(example.question)) for example in examples)
    return [example._replace(question=match[0]) for example, match in found if match]


def most_similar_sentence(
    examples: Sequence[QAExample], encoder: str, data_dir: Path | None = None
) -> list[QAExample]:
    """The questions whose nearest sentence holds an answer, with that sentence as the passage."""
    words = tokenize([example.passage for example in examples])
    numbers: dict[str, int] = {}
    bounds = []
    candidates = []
    for row, example in enumerate(examples):
        parts = np.split(words.offsets[row], np.flatnonzero(np.diff(words.sentences[row])) + 1)
        bounds.append([(part[0, 0], part[-1, 1]) for part in parts if len(part)])
        texts = [example.question, *(example.passage[start:end] for start, end in bounds[-1])]
        candidates.append([numbers.setdefault(text, len(numbers)) for text in texts])
    vectors = sentence_vectors(encoder, list(numbers), data_dir)

    kept = []
    for example, spans, (question, *sentences) in zip(examples, bounds, candidates, strict=True):
        if sentences:
            start, end = spans[np.argmax(vectors[sentences] @ vectors[question])]
            if any(start <= first and last <= end for first, last in example.spans):
                sentence = example.passage[start:end]
                kept.append(QAExample(example.id, example.question, sentence, (), example.accepted))
    return kept


def solved(model: TrainedModel, examples: Sequence[QAExample], data_dir: Path | None) -> list[str]:
    """The ids of the questions that some probe solves, which Vasko's data selection drops."""
    results = run_probes(model, examples, data_dir)
    ids = set().union(*(result.solved for result in results.values()))
    return [example.id for example in examples if example.id in ids]
