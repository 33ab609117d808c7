"""What a model says of one input, read from whatever a user's function returns."""

import dataclasses
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from debias_jax.data.labels import is_unnamed
from debias_jax.errors import UserError

Texts = tuple[str, ...]
Function = Callable[[list[Any]], Iterable[Any]]
"""A model: from a list of texts, or of pairs, to an output for each."""

_REMEDY = "Return a label, an answer, or the classes' scores for each input."


class Reply(NamedTuple):
    answer: str
    scores: Mapping[str, float] | None = None
    """Each label's probability."""
    confidence: float | None = None
    """The probability of the answer, where the other labels' are not given."""
    candidate: tuple[str, float] | None = None
    """A reader's likeliest answer, given or not, and the log-odds of no answer against it."""


def of_probabilities(labels: Sequence[str], row: np.ndarray, *, is_multi_label: bool) -> Reply:
    scores = dict(zip(labels, row.tolist(), strict=True))
    if is_multi_label:
        return Reply(", ".join(label for label in labels if scores[label] >= 0.5), scores)
    return Reply(labels[int(row.argmax())], scores)


def two_classes(label: str, probability: float) -> Reply:
    """One label's probability as a choice between two classes."""
    classes = ("0", "1") if is_unnamed([label]) else (f"not {label}", label)
    scores = dict(zip(classes, (1 - probability, probability), strict=True))
    return Reply(classes[probability >= 0.5], scores)


def labels_in(replies: Sequence[Reply]) -> list[str]:
    """The labels that have scores, in their order, and then those that were only answered."""
    scored = dict.fromkeys(label for reply in replies for label in reply.scores or ())
    return [*scored, *sorted({r.answer for r in replies if not r.scores} - scored.keys())]


def top_scores(
    replies: Sequence[Reply], answers: np.ndarray, classes: Sequence[str]
) -> np.ndarray | None:
    """`[rows, classes]` from the answers' own probabilities, which is enough for two classes."""
    confidences = np.array([reply.confidence for reply in replies], float)
    if len(classes) != 2 or not (confidences >= 0.5).all():
        return None
    return np.where(answers[:, None] == (0, 1), confidences[:, None], 1 - confidences[:, None])


@dataclasses.dataclass
class OutputReader:
    """Reads a function's outputs: labels, numbers, scores in order or by label, or records."""

    labels: Sequence[str]
    """The names of scores that come in order, if they are known."""
    is_multi_label: bool
    _has_one_logit: bool | None = None
    """Whether an output is one label's probability. The first call decides, so that all agree."""
    _has_logits: bool = False
    """Whether any score so far has been outside 0 to 1."""

    def __call__(self, outputs: Any, count: int) -> list[Reply]:
        outputs = outputs.tolist() if hasattr(outputs, "tolist") else outputs
        if isinstance(outputs, str | Mapping) or not isinstance(outputs, Iterable):
            raise UserError(f"The model gave a {type(outputs).__name__} for a list. {_REMEDY}")
        values = list(map(_plain, outputs))
        if len(values) != count:
            raise UserError(f"The model gave {len(values)} outputs for {count} inputs. {_REMEDY}")
        if self._has_one_logit is None:
            self._has_one_logit = _is_one_probability(values)
        scores = [None if self._has_one_logit else self._scores(value) for value in values]
        self._has_logits |= any(not 0 <= s <= 1 for row in scores for s in (row or {}).values())
        return list(map(self._reply, values, scores))

    def _reply(self, value: Any, scores: dict[str, float] | None) -> Reply:
        if self._has_one_logit:
            label, score = _label_and_score(value)
            if self.is_multi_label:
                return of_probabilities([label], np.array([score]), is_multi_label=True)
            return two_classes(label, score)
        if scores is not None:
            labels = self.labels if set(self.labels) == scores.keys() else list(scores)
            if is_unnamed(labels):
                labels = sorted(labels, key=lambda label: int(label.partition("_")[2]))
            row = self._probabilities(np.array([scores[label] for label in labels], float))
            return of_probabilities(labels, row, is_multi_label=self.is_multi_label)
        if self.is_multi_label:
            raise UserError(f"The model gave {value!r:.80}. Return a score for each label.")
        if isinstance(value, Mapping) and "label" in value:
            return Reply(_name(value["label"]), confidence=value.get("score"))
        return Reply(_name(value.get("answer") if isinstance(value, Mapping) else value))

    def _scores(self, value: Any) -> dict[str, float] | None:
        if isinstance(value, list) and all(map(_is_scored_record, value)):
            # A pipeline sorts them by score, which says nothing of the model's own order.
            value = dict(sorted((_name(record["label"]), record["score"]) for record in value))
        elif isinstance(value, list):
            unnamed = (f"LABEL_{number}" for number in range(len(value)))
            labels = self.labels if len(self.labels) == len(value) else unnamed
            value = dict(zip(labels, value, strict=True))
        if not isinstance(value, Mapping) or "label" in value or "answer" in value:
            return None
        if not value or not all(isinstance(s, numbers.Real) and s == s for s in value.values()):
            raise UserError(f"The model gave {value!r:.80} for an input. {_REMEDY}")
        return {_name(label): score for label, score in value.items()}

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        if self._has_logits:
            return (
                scipy.special.expit(scores)
                if self.is_multi_label
                else scipy.special.softmax(scores)
            )
        return scores if self.is_multi_label else scores / max(scores.sum(), 1e-30)


def _plain(output: Any) -> Any:
    """An output as Python's own types, without a list of one around it."""
    value = output.tolist() if hasattr(output, "tolist") else output
    value = list(value) if isinstance(value, tuple) else value
    return _plain(value[0]) if isinstance(value, list) and len(value) == 1 else value


def _is_scored_record(value: Any) -> bool:
    return isinstance(value, Mapping) and "label" in value and "score" in value


def _is_one_probability(values: Sequence[Any]) -> bool:
    """A fraction is no label, and the likelier of two classes never scores under a half."""
    if all(map(_is_scored_record, values)):
        labels = {_name(record["label"]) for record in values}
        return len(labels) == 1 and any(record["score"] < 0.5 for record in values)
    return any(isinstance(value, float) and not value.is_integer() for value in values)


def _label_and_score(value: Any) -> tuple[str, float]:
    label, score = (
        (value["label"], value["score"]) if _is_scored_record(value) else ("LABEL_0", value)
    )
    if not isinstance(score, numbers.Real) or not 0 <= float(score) <= 1:
        raise UserError(f"The model gave {value!r:.80}, which is no probability. {_REMEDY}")
    return _name(label), float(score)


def _name(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int):
        raise UserError(f"The model gave {value!r:.80} for an input. {_REMEDY}")
    return str(value)
