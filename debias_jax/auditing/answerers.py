"""Any model as a function from texts to answers, with its labels matched to a file's."""

import collections
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from debias_jax.errors import UserError
from debias_jax.shortcuts.stress import Answerer
from debias_jax.text import normalize_name

if TYPE_CHECKING:
    from debias_jax.runs.trained import TrainedModel

_REMEDY = "Return a label, an answer, or the classes' scores for each input."


def of_trained(model: "TrainedModel") -> Answerer:
    def answer(rows: Sequence[tuple[str, ...]]) -> list[str]:
        examples = [model.task.example(str(n), texts) for n, texts in enumerate(rows)]
        return model.task.answers(examples, model.serve(examples))

    return answer


def of_function(function: Callable[[list[Any]], Iterable[Any]]) -> Answerer:
    """`function` takes a list of texts, or of pairs."""

    def answer(rows: Sequence[tuple[str, ...]]) -> list[str]:
        outputs = function([texts[0] if len(texts) == 1 else texts for texts in rows])
        if isinstance(outputs, str | Mapping) or not isinstance(outputs, Iterable):
            raise UserError(f"The model gave a {type(outputs).__name__} for a list. {_REMEDY}")
        if len(answers := list(map(_as_answer, outputs))) != len(rows):
            raise UserError(
                f"The model gave {len(answers)} outputs for {len(rows)} inputs. {_REMEDY}"
            )
        return answers

    return answer


def _as_answer(output: Any) -> str:
    """Of a label, of scores in order or by label, or of a `transformers` pipeline's record."""
    value = output.tolist() if hasattr(output, "tolist") else output
    if isinstance(value, str | int):
        return str(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, Mapping) and (
        key := next((k for k in ("label", "answer") if k in value), None)
    ):
        return _as_answer(value[key])
    if isinstance(value, Mapping | Sequence) and len(value) > 1:
        scores = dict(value if isinstance(value, Mapping) else enumerate(value))
        if all(isinstance(score, numbers.Real) for score in scores.values()):
            return str(max(scores, key=scores.__getitem__))
    raise UserError(f"The model gave {output!r:.80} for an input. {_REMEDY}")


def remembering(model: Answerer) -> Answerer:
    """Asks the model about each distinct input once."""
    known: dict[tuple[str, ...], str] = {}

    def answer(rows: Sequence[tuple[str, ...]]) -> list[str]:
        if new := [texts for texts in dict.fromkeys(rows) if texts not in known]:
            known.update(zip(new, model(new), strict=True))
        return [known[texts] for texts in rows]

    return answer


def match_labels(
    answers: Sequence[str], gold: Sequence[str], labels: Sequence[str], order: Sequence[str] = ()
) -> dict[str, str]:
    """The file's label for each of a model's: by name, by number, or else by agreement.

    Args:
        answers: The model's, for rows whose labels are `gold`.
        order: The model's labels in the order of its logits, if they are known.
    """
    by_name = {normalize_name(label): label for label in labels}
    matched = {}
    for own in dict.fromkeys([*order, *answers]):
        names = [normalize_name(own), normalize_name(own).removeprefix("label_").removesuffix(".0")]
        if own in order and by_name.keys() == set(map(str, range(len(order)))):
            names.append(str(order.index(own)))
        if name := next((name for name in names if name in by_name), None):
            matched[own] = by_name[name]
    sizes, pairs = collections.Counter(gold), collections.Counter(zip(answers, gold, strict=True))
    if free := [label for label in sizes if label not in matched.values()]:
        for own in sorted(set(answers) - matched.keys()):
            matched[own] = free[np.argmax([pairs[own, label] / sizes[label] for label in free])]
    return matched
