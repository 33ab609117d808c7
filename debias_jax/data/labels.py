"""The classes of labelled text, and the one rule that matches a model's labels to a file's.

Labels are matched by name, and then by order where only one reading makes sense. The rule never
sees a model's answers beside the right ones, so no mapping can be chosen for its score.
"""

import dataclasses
import itertools
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from debias_jax.data.examples import MultiLabelExample, Split, TextExample
from debias_jax.data.formats.labels import sort_labels
from debias_jax.errors import UserError, suggest
from debias_jax.metrics.problems import Problem, named_positive
from debias_jax.text import list_some, normalize_value

Activation = Literal["softmax", "sigmoid"]

LabelMap = Mapping[str, str] | str | None
"""The file's label for some of a model's, as a dict or as `MODEL=FILE,...`."""

_FEW_CLASSES = 10
_MOST_CHOICES = 6
_UNNAMED = re.compile(r"LABEL_(\d+)", re.IGNORECASE)
_NEGATED = re.compile(r"(?:not|non|no) ?(.+)")
_SYNONYMS = {"neg": "negative", "bad": "negative", "pos": "positive", "good": "positive"}
_SYNONYMS |= {"neu": "neutral", "false": "0", "no": "0", "true": "1", "yes": "1"}
_SENTIMENTS = ("very negative", "negative", "neutral", "positive", "very positive")
_NLI = ("entailment", "neutral", "contradiction")
"""In the order in which the Hugging Face hub's data sets number them. Models differ."""


class AmbiguousLabels(UserError):  # noqa: N818
    """The model and the file leave the mapping open. The message lists the choices."""


def in_order(split: Split) -> tuple[str, ...]:
    """The classes in the order of the logits. They are matched by name everywhere else."""
    return sort_labels({example.label for example in split.examples}, split.class_numbers)


def class_names(split: Split) -> tuple[str, ...]:
    """The classes in order. Labels that do not look like classes are refused."""
    labels = in_order(split)
    if len(labels) < 2:
        raise UserError(f"{split.source}: every row has the label {labels[0]}. Add another class.")
    if len(labels) > max(len(split.examples) / 2, _FEW_CLASSES):
        raise UserError(
            f"{split.source}: its {len(split.examples):,} rows have {len(labels):,} different "
            "labels. Check that the label column holds classes, and not amounts or ids."
        )
    return labels


def one_of_each_class(split: Split) -> list[TextExample]:
    """Enough rows to match a model's labels against all of the file's classes."""
    return list({e.label: e for e in split.examples if isinstance(e, TextExample)}.values())


def label_problem(label: str, applies: np.ndarray, probabilities: np.ndarray) -> Problem:
    """One of several labels as a two-class problem. It is answered from a probability of 0.5."""
    both = np.stack([1 - probabilities, probabilities], axis=1)
    return Problem(label, ("0", "1"), applies.astype(int), (probabilities >= 0.5).astype(int), both)


def is_unnamed(labels: Sequence[str]) -> bool:
    """Whether they only number a model's outputs, as `LABEL_0` and `LABEL_1` do."""
    return all(map(_UNNAMED.fullmatch, labels))


def by_name(model: Sequence[str], file: Sequence[str]) -> dict[str, str]:
    """The file's spelling of each of the model's labels that it has."""
    exact = {normalize_value(label): label for label in file}
    matched = {name: exact[key] for name in model if (key := normalize_value(name)) in exact}
    loose = {_meaning(label): label for label in file if label not in matched.values()}
    for name in model:
        if name not in matched and _meaning(name) in loose:
            matched[name] = loose.pop(_meaning(name))
    return matched


def match_labels(
    model: Sequence[str],
    file: Sequence[str],
    label_map: LabelMap = None,
    *,
    is_complete: bool = True,
    has_order: bool = True,
    class_numbers: Mapping[str, int] | None = None,
    is_nli: bool = False,
) -> dict[str, str]:
    """The file's class for each of a model's labels. One that the file lacks is left out.

    Args:
        model: In the order of its outputs.
        is_complete: False if `model` has only the answers that it happened to give.
        has_order: False if the order of `model` is not the model's own, but only alphabetical.
        class_numbers: The numbers that the file stores its named classes as.
        is_nli: Whether the file's columns are `premise` and `hypothesis`.

    Raises:
        AmbiguousLabels: If more than one reading makes sense, or none does.
    """
    if not is_complete and model and is_unnamed(model):
        numbers = [int(label.partition("_")[2]) for label in model]
        given = dict(zip(numbers, model, strict=True))
        model = [given.get(k, f"LABEL_{k}") for k in range(max(len(file), max(numbers) + 1))]
        is_complete = True
    chosen = _parsed(label_map, model, file, is_complete=is_complete)
    matched = by_name([name for name in model if name not in chosen], file) | chosen
    if set(matched.values()) == set(file) or (not is_complete and matched.keys() == set(model)):
        return matched
    if not chosen:
        reading = _by_negation(model, file, matched) or _by_nli_names(model, file, is_nli)
        order = _order_of(model, has_order=has_order and is_complete)
        if not reading and order and not is_nli and (is_complete or len(model) == len(file)):
            reading = _by_order(order, file, class_numbers or {})
        if reading:
            return reading
    raise _ambiguous(model, file, matched)


def match_several(
    model: Sequence[str], file: Sequence[str], label_map: LabelMap = None
) -> dict[str, str]:
    """`match_labels` for labels that may apply together. Their order means nothing."""
    chosen = _parsed(label_map, model, file, is_complete=True)
    free = [label for label in file if label not in chosen.values()]
    matched = by_name([name for name in model if name not in chosen], free) | chosen
    if len(model) == len(file) == 1 and is_unnamed(model):
        return {model[0]: file[0]}
    if len(set(matched.values())) < len(matched):
        raise UserError(
            "--label_map gives two of the model's outputs one label. Give each its own."
        )
    if set(matched.values()) != set(file):
        raise _ambiguous(model, file, matched)
    return matched


def _meaning(label: str) -> str:
    words = re.sub(r"(?<=\w)[-_ ]+(?=\w)", " ", normalize_value(label))
    return _SYNONYMS.get(words, re.sub(r"^(?:not|non|no) ", "not ", words))


def negates(label: str, other: str) -> bool:
    """Whether one label is the other with `not`, `non` or `no` before it."""
    negated = _NEGATED.fullmatch(_meaning(label))
    return negated is not None and negated[1] == _meaning(other)


def _as_numbers(labels: Sequence[str]) -> list[float] | None:
    try:
        return [float(_meaning(label)) for label in labels]
    except ValueError:
        return None


def _parsed(
    label_map: LabelMap, model: Sequence[str], file: Sequence[str], *, is_complete: bool
) -> dict[str, str]:
    """The user's mapping, in the model's and the file's own spellings."""
    if isinstance(label_map, str):
        # A comma that no `=` follows is part of a label.
        items = re.split(r",(?=[^,]*=)", label_map)
        if not all("=" in item for item in items):
            raise UserError(f"--label_map={label_map} is no mapping. Write it as MODEL=FILE,...")
        pairs = [(item.partition("=")[0], item.partition("=")[2]) for item in items]
    else:
        pairs = [(str(name), str(label)) for name, label in (label_map or {}).items()]
    names = {normalize_value(name): name for name in model}
    if is_unnamed(model):
        names |= {str(number): name for number, name in enumerate(model)}
    labels = {normalize_value(label): label for label in file}
    chosen = {}
    for name, label in pairs:
        if is_complete and normalize_value(name) not in names:
            raise UserError(f"--label_map: the model has no label {name}. {suggest(name, model)}")
        chosen[names.get(normalize_value(name), name)] = labels.get(normalize_value(label), label)
    return chosen


def _by_negation(
    model: Sequence[str], file: Sequence[str], matched: Mapping[str, str]
) -> dict[str, str] | None:
    """For two classes of which one is named: the other is all the rest, if one side says so."""
    if len(file) != 2 or len(matched) != 1:
        return None
    ((name, label),) = matched.items()
    (other,) = (each for each in file if each != label)
    rest = [each for each in model if each != name]
    if negates(other, label) or (len(rest) == 1 and negates(rest[0], name)):
        return {name: label} | dict.fromkeys(rest, other)
    return None


def _by_nli_names(model: Sequence[str], file: Sequence[str], is_nli: bool) -> dict[str, str] | None:
    """An entailment file's numbers are the hub's, as are those of a run that trained on one."""
    names = {str(number): name for number, name in enumerate(_NLI)}
    if not is_nli or is_unnamed(model):
        return None
    labels = {names.get(label, _meaning(label)): label for label in file}
    meanings = {name: names.get(name, _meaning(name)) for name in model}
    if not len(model) == len(file) == len(_NLI) or not labels.keys() <= set(meanings.values()):
        return None
    return {name: labels[meaning] for name, meaning in meanings.items() if meaning in labels}


def _by_order(
    model: Sequence[str], file: Sequence[str], class_numbers: Mapping[str, int]
) -> dict[str, str] | None:
    """Numbered classes count the model's outputs, if they can do so in only one way."""
    numbers = _as_numbers(file)
    if numbers is None and is_unnamed(model) and class_numbers.keys() >= set(file):
        numbers = None if _NLI[0] in map(_meaning, file) else [class_numbers[k] for k in file]
    if numbers is None:
        return None
    ordered = sorted(zip(numbers, file, strict=True))
    if len(file) == len(model):
        return {name: label for name, (_, label) in zip(model, ordered, strict=True)}
    lowest, highest = ordered[0][0], ordered[-1][0]
    if highest - lowest == len(model) - 1 and all(number % 1 == 0 for number in numbers):
        return {model[int(number - lowest)]: label for number, label in ordered}
    return None


def _order_of(model: Sequence[str], *, has_order: bool) -> list[str] | None:
    """The labels from the lowest up, unless their names and the model's own order disagree."""
    if numbers := _as_numbers(model):
        return [name for _, name in sorted(zip(numbers, model, strict=True))]
    meanings = {name: _meaning(name) for name in model}
    usual = None
    if is_unnamed(model):
        usual = list(model)
    elif set(meanings.values()) <= set(_SENTIMENTS):
        usual = sorted(model, key=lambda name: _SENTIMENTS.index(meanings[name]))
    elif set(meanings.values()) <= set(_NLI) and has_order:
        usual = sorted(model, key=lambda name: _NLI.index(meanings[name]))
    elif len(model) == 2 and (positive := named_positive(model)) is not None:
        usual = [model[1 - positive], model[positive]]
    if not has_order:
        return usual
    return list(model) if usual in (None, list(model)) else None


def _ambiguous(
    model: Sequence[str], file: Sequence[str], matched: Mapping[str, str]
) -> AmbiguousLabels:
    if _as_numbers(model) and _as_numbers(file):
        matched = {}  # That both count through 1 says nothing.
    missing = [label for label in file if label not in matched.values()]
    choices = [f"\n  {choice}" for choice in _choices(model, missing, matched)]
    remedy = "Give it --label_map=MODEL=FILE,... or correct the file's labels."
    if len(choices) > _MOST_CHOICES:
        remedy = f"Say which is which, as in:{choices[0]}"
    elif choices:
        remedy = f"Say which is which, with one of:{''.join(choices)}"
    return AmbiguousLabels(
        f"The file has the label(s) {list_some(missing, 12)}, and the model answers "
        f"{list_some(list(model), 12)}. {remedy}"
    )


def _choices(
    model: Sequence[str], missing: Sequence[str], matched: Mapping[str, str]
) -> Iterator[str]:
    free = [name for name in model if name not in matched]
    if len(free) >= len(missing):
        readings = (
            zip(n, missing, strict=True) for n in itertools.permutations(free, len(missing))
        )
    else:
        readings = (zip(free, k, strict=True) for k in itertools.permutations(missing, len(free)))
    for reading in itertools.islice(readings, _MOST_CHOICES + 1 if free else 0):
        pairs = sorted(reading, key=lambda pair: free.index(pair[0]))
        yield shlex.quote("--label_map=" + ",".join(f"{name}={label}" for name, label in pairs))


def activation_of(problem_type: str | None, labels: int, name: str) -> Activation | None:
    """How a classifier's logits become probabilities, if its `transformers` config says."""
    if problem_type == "regression":
        raise UserError(f"{name} is a model for regression. Give one that chooses among labels.")
    if labels == 1 or problem_type == "multi_label_classification":
        return "sigmoid"
    return "softmax" if problem_type else None


def checked_activation(
    known: Activation | None, given: Activation | None, name: str
) -> Activation | None:
    """What the model says, or else what the user does. They must not disagree."""
    if known and given and known != given:
        raise UserError(f"{name} was trained with a {known}. Leave out --activation={given}.")
    return known or given


def label_among_classes(model: Sequence[str], classes: Sequence[str]) -> str | None:
    """Of a model's several labels, the one that two classes affirm and deny, as `toxic`, `fine`."""
    named = by_name(model, classes)
    if len(classes) != 2 or len(named) != 1 or (positive := named_positive(classes)) is None:
        return None
    return next((name for name, label in named.items() if label == classes[positive]), None)


def in_models_words(split: Split, pairs: Sequence[tuple[str, str]], *, several: bool) -> Split:
    """A file's rows under a trained model's labels, given the model's for each of the file's.

    Args:
        several: Whether the model scores each label on its own. "" then stands for none of them.
    """
    names = {normalize_value(label): name for name, label in pairs}

    def renamed(label: str, row: Any) -> str:
        if (name := names.get(normalize_value(label))) is None:
            raise UserError(
                f"{split.source}, id {row.id}: the label {label} is not one of "
                f"{', '.join(label for _, label in pairs)}. Use the training data's names."
            )
        return name

    if not several:
        rows = [row._replace(label=renamed(row.label, row)) for row in split.examples]
        return dataclasses.replace(split, examples=rows)
    rows = []
    for row in split.examples:
        given = row.labels if split.label_names else [row.label]
        applying = tuple(name for label in given if (name := renamed(label, row)))
        rows.append(MultiLabelExample(row.id, row.texts, applying, row.columns))
    return dataclasses.replace(
        split, examples=rows, label_names=tuple(filter(None, names.values()))
    )
