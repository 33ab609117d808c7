"""One thing that answers for texts, be it a run, an export, a checkpoint or a function."""

import abc
import dataclasses
import functools
import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np

from debias_jax.data import labels as label_rule
from debias_jax.data.examples import Split
from debias_jax.data.formats.columns import Columns
from debias_jax.data.labels import Activation, AmbiguousLabels, LabelMap, label_problem
from debias_jax.data.seen_rows import SeenRows
from debias_jax.errors import UserError
from debias_jax.metrics.problems import Problem
from debias_jax.runs import replies as reading
from debias_jax.runs.replies import Reply, Texts
from debias_jax.text import normalize_name

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class OpenedModel(abc.ABC):
    """A classifier or a reader. It is asked about each distinct input once."""

    name: str
    origin: dict[str, Any]
    """The `source`, with the hub's `commit` or the `sha256` of its files if it has any."""
    labels: tuple[str, ...]
    """In the order of its outputs. Empty for a reader, and if only its answers can tell."""
    activation: Activation | None
    """None if neither the model nor the user has said. It then picks one label."""
    has_order: bool = dataclasses.field(default=False, kw_only=True)
    """Whether its maker numbered its labels, as `id2label` does. Others' are just sorted."""

    @property
    def is_multi_label(self) -> bool:
        return self.activation == "sigmoid"

    @property
    def seen(self) -> SeenRows | None:
        """The rows that it was trained on or chosen by, if those are known."""
        return None

    def unseen(self, split: Split) -> Split:
        """The split without those rows, which are counted in its remarks. None may be left."""
        return split if self.seen is None else self.seen.without(split)

    def check_suits(self, split: Split) -> None:  # noqa: B027
        """Refuses examples of another kind than the model reads."""

    def for_scoring(self, split: Split) -> Self:
        """The model as it is to be scored on these rows."""
        return self

    def truncated(self, rows: Sequence[Texts]) -> int | None:
        """How many of these inputs are cut at the model's token limit, if that is known."""
        return None

    def replies(self, rows: Sequence[Texts]) -> list[Reply]:
        if new := [texts for texts in dict.fromkeys(rows) if texts not in self._known]:
            self._known.update(zip(new, self._ask(new), strict=True))
        return [self._known[texts] for texts in rows]

    def answers(self, rows: Sequence[Texts], among: Collection[str] = ()) -> list[str]:
        """The raw answers, in the model's own words. Several labels are joined by commas.

        Args:
            among: Of several labels, those that count. If it names none of them, all do.
        """
        replies = self.replies(rows)
        labels = reading.labels_in(replies) if self.is_multi_label else []
        if kept := [label for label in labels if label in among]:
            scores = ([(reply.scores or {})[label] for label in kept] for reply in replies)
            replies = [
                reading.of_probabilities(kept, np.array(row), is_multi_label=True) for row in scores
            ]
        return [reply.answer for reply in replies]

    def problems(
        self, split: Split, columns: Columns, label_map: LabelMap = None
    ) -> tuple[Problem, ...]:
        """A classifier's answers beside a split's labels, in the file's own words.

        Args:
            columns: Those that the split was read by. Their names can say what its labels mean.

        Raises:
            AmbiguousLabels: If the model and the file leave open which label is which.
        """
        self.check_suits(split)
        replies = self.replies([example.texts for example in split.examples])
        if self.is_multi_label and split.label_names:
            return self._each_label(split, replies, label_map)
        if len(split.label_names) > 1:
            raise self.picks_one(split)
        if split.label_names:
            (label,) = split.label_names
            flags = Split(split.source, [example.for_label(label) for example in split.examples])
            (problem,) = self.problems(flags, columns._replace(label=label), label_map)
            return (label_problem(label, *_as_flags(problem)),)
        if self.is_multi_label:
            replies = self._as_two_classes(replies, split, columns)
        mapping = self._match(reading.labels_in(replies), split, columns, label_map)
        self.log_renamed(mapping)
        return (_problem(split, replies, mapping),)

    def label_mapping(
        self, split: Split, columns: Columns, label_map: LabelMap = None
    ) -> dict[str, str]:
        """The file's label for each of the model's that has one."""
        self.check_suits(split)
        if self.is_multi_label and split.label_names:
            replies = [] if self.labels else self.replies([e.texts for e in split.examples])
            known = self.labels or reading.labels_in(replies)
            return label_rule.match_several(known, split.label_names, label_map)
        if self.labels and not self.is_multi_label:
            return self._match(self.labels, split, columns, label_map)
        replies = self.replies([example.texts for example in split.examples])
        if self.is_multi_label:
            replies = self._as_two_classes(replies, split, columns)
        return self._match(reading.labels_in(replies), split, columns, label_map)

    def picks_one(self, split: Split) -> UserError:
        """The error for rows with several labels, which only a multi-label model can meet."""
        return UserError(
            f"{split.source} has several labels a row, and {self.name} is read as picking one. "
            "If it scores each label on its own, add --activation=sigmoid."
        )

    def log_renamed(self, mapping: Mapping[str, str]) -> None:
        """Says how the labels were matched, where that was not by name."""
        pairs = [pair for pair in mapping.items() if len(set(map(normalize_name, pair))) > 1]
        if pairs:
            _log.info(
                "The labels of %s are read as %s", self.name, ", ".join(map(" = ".join, pairs))
            )

    @abc.abstractmethod
    def _ask(self, rows: Sequence[Texts]) -> list[Reply]: ...

    @functools.cached_property
    def _known(self) -> dict[Texts, Reply]:
        return {}

    def _match(
        self, answered: Sequence[str], split: Split, columns: Columns, label_map: LabelMap
    ) -> dict[str, str]:
        labels = self.labels if self.labels and not self.is_multi_label else answered
        classes = label_rule.in_order(split)
        is_complete = bool(self.labels) or any(r.scores for r in self._known.values())
        if not self.is_multi_label and not label_map:
            label_map = self._by_column_name(labels, classes, columns.label)
        return label_rule.match_labels(
            labels,
            classes,
            label_map,
            is_complete=is_complete,
            has_order=self.has_order,
            class_numbers=split.class_numbers,
            is_nli=columns.is_nli,
        )

    def _by_column_name(
        self, labels: Sequence[str], classes: Sequence[str], column: str | None
    ) -> dict[str, str] | None:
        """A column of flags that is named after one of the model's labels says that it applies."""
        named = label_rule.by_name(labels, [column or ""])
        flags = label_rule.by_name(("0", "1"), classes)
        if not named or len(flags) != len(classes):
            return None
        others = [label for label in labels if label not in named]
        is_last_of_two = len(labels) == 2 and labels[1] in named
        is_negated = any(label_rule.negates(other, str(column)) for other in others)
        if self.activation is None and not (is_last_of_two or is_negated):
            raise UserError(
                f"{self.name} does not say whether {', '.join(labels[:6])} exclude one another. "
                "If several may apply, add --activation=sigmoid, and if not, --activation=softmax."
            )
        return dict.fromkeys(others, flags.get("0", "0")) | dict.fromkeys(
            named, flags.get("1", "1")
        )

    def _as_two_classes(
        self, replies: Sequence[Reply], split: Split, columns: Columns
    ) -> list[Reply]:
        """The replies about the model's only label, or the one that the column or a class names."""
        labels = reading.labels_in(replies)
        named = labels if len(labels) == 1 else [*label_rule.by_name(labels, [columns.label or ""])]
        if label := not named and label_rule.label_among_classes(
            labels, label_rule.in_order(split)
        ):
            named = [label]
        if not named:
            raise AmbiguousLabels(
                f"{self.name} scores each of {', '.join(labels[:12])} on its own. Give --label the "
                "columns of those names, or a column of lists."
            )
        return [reading.two_classes(named[0], (r.scores or {})[named[0]]) for r in replies]

    def _each_label(
        self, split: Split, replies: Sequence[Reply], label_map: LabelMap
    ) -> tuple[Problem, ...]:
        names = {v: k for k, v in self.label_mapping(split, Columns(), label_map).items()}
        return tuple(
            label_problem(
                label,
                np.array([label in example.labels for example in split.examples]),
                np.array([(reply.scores or {})[names[label]] for reply in replies]),
            )
            for label in split.label_names
        )


def _problem(split: Split, replies: Sequence[Reply], mapping: Mapping[str, str]) -> Problem:
    """The classes are the file's, and then any that only the model has."""
    answered = reading.labels_in(replies)
    names = {label: mapping.get(label, label) for label in answered}
    classes = tuple(dict.fromkeys([*label_rule.in_order(split), *names.values()]))
    numbers = {name: number for number, name in enumerate(classes)}
    gold = np.array([numbers[example.label] for example in split.examples])
    if not all(reply.scores for reply in replies):
        answers = np.array([numbers[names[reply.answer]] for reply in replies])
        return Problem(None, classes, gold, answers, reading.top_scores(replies, answers, classes))
    probabilities = np.zeros((len(replies), len(classes)))
    for label, name in names.items():
        probabilities[:, numbers[name]] += [(reply.scores or {}).get(label, 0) for reply in replies]
    return Problem(None, classes, gold, probabilities.argmax(axis=1), probabilities)


def _as_flags(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Which rows are of the class `1`, and the model's probability of it, or else its answer."""
    one = problem.classes.index("1") if "1" in problem.classes else len(problem.classes)
    if problem.probabilities is None or one == len(problem.classes):
        return problem.gold == one, (problem.answers == one).astype(float)
    return problem.gold == one, problem.probabilities[:, one]
