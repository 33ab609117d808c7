"""One thing that answers for texts, be it a run, an export, a checkpoint or a function.

`audit`, `eval`, `compare`, `predict` and Python all open a model here, so they cannot disagree.
"""

import abc
import dataclasses
import functools
import logging
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from debias_jax.data import labels as label_rule
from debias_jax.data.examples import QAExample, Split
from debias_jax.data.formats.columns import Columns
from debias_jax.data.labels import Activation, AmbiguousLabels, LabelMap, label_problem
from debias_jax.data.loading import read_labelled_text, read_split, unanswerable_in
from debias_jax.data.seen_rows import SeenRows
from debias_jax.errors import UserError
from debias_jax.metrics.problems import Problem
from debias_jax.runs import replies as reading
from debias_jax.runs.replies import Reply, Texts
from debias_jax.text import normalize_name

if TYPE_CHECKING:
    from debias_jax.runs.trained import TrainedModel

__all__ = ["AmbiguousLabels", "OpenedModel", "StoredModel", "open_model", "refuse_reading_flags"]

_log = logging.getLogger(__name__)


def open_model(
    model: Any,
    *,
    data_dir: Path | None = None,
    trust_code: bool = False,
    activation: Activation | None = None,
) -> "OpenedModel":
    """Opens a name or a folder, a `debias_jax.Model`, a pipeline, or a function from a list.

    Args:
        activation: How a classifier's outputs are read, where the model does not say.
    """
    if activation not in (None, "softmax", "sigmoid"):
        raise UserError(f"The activation {activation} is not known. Give softmax or sigmoid.")
    if isinstance(model, str | os.PathLike):
        from debias_jax.runs.load import load_model  # It imports JAX.

        return load_model(str(model), data_dir, trust_code=trust_code, activation=activation)
    if isinstance(opened := getattr(model, "opened", model), OpenedModel):
        if activation and activation != ("sigmoid" if opened.is_multi_label else "softmax"):
            raise UserError("This model is open already. Give the activation to debias_jax.load.")
        return opened
    if hasattr(model, "forward") and hasattr(model, "state_dict"):
        raise UserError(
            f"A {type(model).__name__} reads tensors, not texts. Give a function that calls it, or "
            "the folder where `save_pretrained` wrote it and its tokenizer."
        )
    if hasattr(model, "task") and hasattr(getattr(model, "model", None), "config"):
        return _of_pipeline(model, activation)
    if not callable(function := getattr(model, "predict", model)):
        raise UserError(
            f"A {type(model).__name__} is no model. Give a name, a folder or a function."
        )
    # scikit-learn keeps the classes' names beside `predict_proba`.
    classes = getattr(getattr(function, "__self__", None), "classes_", ())
    name = getattr(model, "__name__", type(model).__name__)
    return FunctionModel(name, {"source": name}, tuple(map(str, classes)), activation, function)


def refuse_reading_flags(label_map: LabelMap, activation: Activation | None) -> None:
    """For a command that was given no model."""
    if label_map or activation:
        raise UserError("--label_map and --activation say how a model is read. Give --model.")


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


@dataclasses.dataclass
class FunctionModel(OpenedModel):
    """A model that only Python can call."""

    function: reading.Function
    seen_rows: SeenRows | None = None

    @property
    def seen(self) -> SeenRows | None:
        return self.seen_rows

    def _ask(self, rows: Sequence[Texts]) -> list[Reply]:
        return self._reader(self.function([r[0] if len(r) == 1 else r for r in rows]), len(rows))

    @functools.cached_property
    def _reader(self) -> reading.OutputReader:
        return reading.OutputReader(self.labels, is_multi_label=self.is_multi_label)


@dataclasses.dataclass
class StoredModel(OpenedModel):
    """A run, an export or a checkpoint, which this library runs itself."""

    trained: "TrainedModel"
    data_dir: Path | None = None

    @functools.cached_property
    def seen(self) -> SeenRows | None:
        from debias_jax.runs.splits import seen_by

        return seen_by(self.trained, self.data_dir)

    def columns(self, given: Columns) -> Columns:
        """How it reads a table: by the names that are given, or else by its training's."""
        usual = self.trained.components.columns
        return usual._replace(
            text=given.text or usual.text,
            label=given.label or usual.label,
            id=given.id or usual.id,
            encoding=given.encoding,
        )

    def read(self, source: str, columns: Columns, *, labelled: bool) -> Split:
        read = functools.partial(read_split, read_labelled_text, source, self.data_dir, name="dev")
        has_one_logit = self.has_order and len(self.labels) == 1
        if labelled and self.is_multi_label and has_one_logit:
            return read(columns=columns)  # It may meet two classes as well as a column of flags.
        task = self.trained.task
        split = task.read(source, self.data_dir, name="dev", labelled=labelled, columns=columns)
        has_classes = split.label_names and all(len(e.labels) == 1 for e in split.examples)
        if has_classes and label_rule.label_among_classes(self.labels, split.label_names):
            return read(columns=columns)
        return split

    def check_suits(self, split: Split) -> None:
        task = self.trained.task
        has_questions = isinstance(split.examples[0], QAExample)
        if has_questions != isinstance(task.example("", ("",) * task.text_counts[0]), QAExample):
            kind, data = (
                ("classifier", "questions") if has_questions else ("reader", "labelled text")
            )
            raise UserError(
                f"{self.name} is not for {data}, which {split.source} holds. Is it a {kind}?"
            )
        task.check_text_fields(split)

    def for_scoring(self, split: Split) -> Self:
        """A checkpoint does not say if it learned to abstain, so it may if the rows call for it."""
        is_undecided = getattr(self.trained.task, "no_answer_threshold", 0) is None
        if is_undecided and self.trained.record is None and unanswerable_in(split):
            return self.abstaining(0.0)
        return self

    def abstaining(self, threshold: float | None) -> Self:
        """A reader that gives no answer where the log-odds of that are above the threshold.

        With None, a model keeps its own rule.
        """
        if threshold is None:
            return self
        components = self.trained.components
        if not hasattr(components.architecture, "windows"):
            raise UserError(f"{self.name} is no transformer reader. Leave out no_answer_threshold.")
        task = dataclasses.replace(components.task, no_answer_threshold=threshold)  # type: ignore[call-arg]
        trained = dataclasses.replace(
            self.trained, components=dataclasses.replace(components, task=task)
        )
        return dataclasses.replace(self, trained=trained)

    def truncated(self, rows: Sequence[Texts]) -> int | None:
        return self.trained.truncated(self._examples(rows))

    def _ask(self, rows: Sequence[Texts]) -> list[Reply]:
        task, examples = self.trained.task, self._examples(rows)
        predictions = self.trained.serve(examples)
        if not task.is_classification:
            return list(map(Reply, task.answers(examples, predictions)))
        return [
            reading.of_probabilities(task.labels, row, is_multi_label=task.is_multi_label)
            for row in task.probabilities(predictions)
        ]

    def _examples(self, rows: Sequence[Texts]) -> list[Any]:
        return [self.trained.task.example(str(number), texts) for number, texts in enumerate(rows)]


def _of_pipeline(pipeline: Any, activation: Activation | None) -> FunctionModel:
    """A `transformers` pipeline, which takes pairs as records and gives all scores if asked."""
    config = pipeline.model.config
    name = config.name_or_path or type(pipeline).__name__
    origin = {"source": name}
    if commit := getattr(config, "_commit_hash", None):
        origin["commit"] = commit
    seen = SeenRows.load(Path(name, "assets"))
    if pipeline.task == "question-answering":

        def read(pairs: list[Any]) -> list[Any]:
            return [pipeline(question=question, context=passage) for question, passage in pairs]

        return FunctionModel(name, origin, (), None, read, seen)
    if pipeline.task not in ("text-classification", "sentiment-analysis"):
        raise UserError(f"A pipeline for {pipeline.task} is no classifier. Wrap it in a function.")
    labels = tuple(config.id2label[number] for number in sorted(config.id2label))
    known = label_rule.activation_of(config.problem_type, len(labels), name)
    activation = label_rule.checked_activation(known, activation, name)

    def classify(inputs: list[Any]) -> list[Any]:
        rows = [r if isinstance(r, str) else {"text": r[0], "text_pair": r[1]} for r in inputs]
        return pipeline(
            rows, top_k=None, truncation=True, function_to_apply=activation or "softmax"
        )

    return FunctionModel(name, origin, labels, activation, classify, seen, has_order=True)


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
