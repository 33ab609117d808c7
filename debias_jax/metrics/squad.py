"""Exact match and F1 for SQuAD (Rajpurkar et al. 2016) and Adversarial SQuAD (Jia and Liang 2017).

A question with no prediction scores zero.
"""

import collections
import re
import string
from collections.abc import Callable, Collection, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

Gold = Mapping[str, Sequence[str]]
"""Each question's accepted answers, by id."""

UNANSWERABLE = ("",)
"""The accepted answers of a question that has none, as in SQuAD 2.0 (Rajpurkar et al. 2018)."""

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")


class AnswerScore(NamedTuple):
    exact_match: float
    f1: float


def normalize(answer: str) -> list[str]:
    """The words that are compared: in lower case, without punctuation and articles."""
    return _ARTICLES.sub(" ", answer.lower().translate(_NO_PUNCTUATION)).split()


Normalizer = Callable[[str], list[str]]


def score_answer(
    prediction: str | None, answers: Sequence[str], normalize: Normalizer = normalize
) -> AnswerScore:
    """The best exact match and the best F1 over the accepted answers, between 0 and 1."""
    if prediction is None:
        return AnswerScore(0.0, 0.0)
    predicted = normalize(prediction)
    if tuple(answers) == UNANSWERABLE:
        return AnswerScore(float(not predicted), float(not predicted))
    accepted = [normalize(answer) for answer in answers]
    return AnswerScore(float(predicted in accepted), max(_f1(predicted, a) for a in accepted))


def _f1(predicted: list[str], answer: list[str]) -> float:
    shared = (collections.Counter(predicted) & collections.Counter(answer)).total()
    if not shared:
        return 0.0
    precision, recall = shared / len(predicted), shared / len(answer)
    return 2 * precision * recall / (precision + recall)


def _mean(scores: Sequence[AnswerScore], prefix: str = "") -> dict[str, float]:
    return {
        f"{prefix}exact_match": 100 * fmean(score.exact_match for score in scores),
        f"{prefix}f1": 100 * fmean(score.f1 for score in scores),
    }


def squad(
    gold: Gold, predictions: Mapping[str, str], normalize: Normalizer = normalize
) -> dict[str, float]:
    """The mean scores, and if some questions are unanswerable, those of each part too."""
    if not any(tuple(answers) == UNANSWERABLE for answers in gold.values()):
        return _mean([score_answer(predictions.get(key), gold[key], normalize) for key in gold])
    parts: dict[str, list[AnswerScore]] = {"answerable_": [], "unanswerable_": []}
    for key, answers in gold.items():
        # Unlike version 1.1, version 2.0 ignores an answer such as "." that has no words.
        accepted = [answer for answer in answers if normalize(answer)] or UNANSWERABLE
        part = "unanswerable_" if tuple(answers) == UNANSWERABLE else "answerable_"
        parts[part].append(score_answer(predictions.get(key), accepted, normalize))
    means = _mean([score for scores in parts.values() for score in scores])
    for part, scores in parts.items():
        means |= _mean(scores, part) if scores else {}
    return means


def group_variants(ids: Collection[str]) -> dict[str, list[str]]:
    """Each original's variants, whose ids are its own, a hyphen and a suffix."""
    groups: dict[str, list[str]] = {}
    for key in ids:
        prefixes = (key[: hyphen.start()] for hyphen in re.finditer("-", key))
        original = next((prefix for prefix in prefixes if prefix in ids), key)
        groups.setdefault(original, []).extend([key] if original != key else [])
    return groups


def worst_variants(gold: Gold, predictions: Mapping[str, str]) -> dict[str, str]:
    """For each original, its first variant of lowest F1, or itself if it has none."""
    return {
        original: min(
            variants or [original], key=lambda k: score_answer(predictions.get(k), gold[k]).f1
        )
        for original, variants in group_variants(gold).items()
    }


def adversarial_squad(gold: Gold, predictions: Mapping[str, str]) -> dict[str, float]:
    """Each original counts once: as itself for `orig_`, and as its worst variant for `adv_`."""
    scores = {key: score_answer(predictions.get(key), answers) for key, answers in gold.items()}
    worst = worst_variants(gold, predictions)
    originals = _mean([scores[original] for original in worst], "orig_")
    return originals | _mean([scores[variant] for variant in worst.values()], "adv_")
