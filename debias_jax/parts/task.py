"""A task: what joins a file, the model's inputs and outputs, and a score."""

import abc
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Array

from debias_jax.data.examples import Split
from debias_jax.data.formats import labelled_text
from debias_jax.data.formats.columns import Columns
from debias_jax.errors import UserError
from debias_jax.metrics.problems import Problem
from debias_jax.parts.encoded import Encoded, Outputs
from debias_jax.parts.method import Method
from debias_jax.ragged import Ragged
from debias_jax.storage.files import write_json
from debias_jax.tables.cells import Record
from debias_jax.tables.reading import is_table

Addresses = Mapping[str, str]
"""The address, `package.module:object` or `path.py:object`, that each name stands for."""

PER_ANSWER_METHODS: Addresses = {
    "none": "debias_jax.methods.plain:none",
    "original": "debias_jax.methods.plain:original",
    "reweight": "debias_jax.methods.reweighting:reweight",
    "bias_product": "debias_jax.methods.ensembles:bias_product",
    "learned_mixin": "debias_jax.methods.ensembles:without_penalty",
    "learned_mixin_h": "debias_jax.methods.ensembles:with_penalty",
    "debiased_focal": "debias_jax.methods.reweighting:debiased_focal",
}
"""The methods that also suit a task of many two-class problems."""


class Outcome(NamedTuple):
    """How one scored example went. The mean `score` is the split's headline figure, over 100."""

    row: int
    id: str
    text: str
    gold: str
    answer: str
    score: float


class BiasPrediction(NamedTuple):
    """What a bias-only model makes of one example."""

    answer: str
    is_right: bool


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task(abc.ABC):
    """A kind of problem: how its files are read, encoded, decoded and scored.

    An example is a named tuple with an `id`, its `texts`, and a `context`. Examples of one context
    are never parted by a hold-out. `labels` and `num_text_fields` are filled in once the training
    data is read. The class attributes name the parts that a config may choose for this task.
    """

    labels: tuple[str, ...] = ()
    """The class names in the order of the logits, if the task has any."""
    num_text_fields: int | None = 1
    """How many texts each example has. None admits one or two."""

    models: ClassVar[Addresses] = {}
    """The first lends its inputs to a plain Flax module."""
    biases: ClassVar[Addresses] = {}
    methods: ClassVar[Addresses] = {
        **PER_ANSWER_METHODS,
        "confidence_regularization": "debias_jax.methods.reweighting:confidence_regularization",
    }
    shortcuts: ClassVar[Addresses] = {}
    variants: ClassVar[Addresses] = {}
    data_selection: ClassVar[str | None] = None
    """The address of what `train.only_unsolved` asks. Several training sets need it too."""
    is_classification: ClassVar[bool] = False
    """Whether it has the classes that groups and decision rules need."""
    is_multi_label: ClassVar[bool] = False
    """Whether any number of its labels may apply to an example."""

    @abc.abstractmethod
    def read(
        self, source: str, data_dir: Path | None, *, name: str, labelled: bool, columns: Columns
    ) -> Split:
        """The examples of a source. `name` is the split's, such as `train`."""

    @abc.abstractmethod
    def encode(
        self,
        examples: Sequence[Any],
        featurizer: Any,
        biases: Sequence[Ragged] = (),
        *,
        training: bool = False,
    ) -> Encoded: ...

    @abc.abstractmethod
    def decode(self, examples: Sequence[Any], encoded: Encoded, outputs: Outputs) -> Any:
        """The predictions, in the form that the methods below take."""

    @abc.abstractmethod
    def outcomes(self, examples: Sequence[Any], predictions: Any) -> list[Outcome]: ...

    def score(self, examples: Sequence[Any], predictions: Any) -> dict[str, float]:
        """The figures of `metrics.json`, in percent."""
        scores = [outcome.score for outcome in self.outcomes(examples, predictions)]
        return {"accuracy": 100 * float(np.mean(scores))}

    def name_labels(self, train: Split) -> tuple[str, ...]:
        return ()

    def classes(self, examples: Sequence[Any]) -> np.ndarray | None:
        """Each example's place among `labels`, if each has exactly one."""
        return None

    def problems(self, examples: Sequence[Any], predictions: Any) -> tuple[Problem, ...]:
        """A classifier's answers as numbers, for scores by group and for the decision rule."""
        return ()

    def make_trainable(self, split: Split) -> None:  # noqa: B027
        """Drops the examples that cannot be learned from, or refuses the split."""

    def align_labels(self, split: Split) -> None:  # noqa: B027
        """Matches a split to the training data, or raises a `UserError` if it cannot be."""

    def save(self, assets: Path) -> None:  # noqa: B027
        """Writes whatever it has learned beside the model, such as a threshold."""

    def load(self, assets: Path) -> "Task":
        """The inverse of `save`."""
        return self

    def adapt(self, method: Method) -> Method:
        """The method as it applies to this task."""
        return method

    def adapt_logits(self, logits: Array) -> Array:
        """The module's logits in the shape of the targets."""
        return logits

    def readout(self, log_probs: Array) -> dict[str, Array]:
        """What `decode` needs of a batch's log-probabilities. It runs on the device."""
        return {"log_probs": log_probs}

    def bias_shapes(self, examples: Sequence[Any]) -> list[tuple[int, ...]]:
        """The shape of each example's bias-only log-probabilities."""
        return [(len(self.labels),)] * len(examples)

    def bias_predictions(self, examples: Sequence[Any], bias: Ragged) -> list[BiasPrediction]:
        """Each example's answer, by default as if the bias were a model's output."""
        outputs = {"log_probs": [bias[row] for row in range(len(examples))]}
        outcomes = self.outcomes(examples, self.decode(examples, Encoded(None), outputs))  # type: ignore[arg-type]
        return [BiasPrediction(outcome.answer, outcome.score > 0.5) for outcome in outcomes]

    def diagnose(
        self, examples: Sequence[Any], predictions: Any, bias: Ragged, gates: np.ndarray | None
    ) -> dict[str, float]:
        """How the bias-only model does alone, and whatever else explains the scores."""
        right = [verdict.is_right for verdict in self.bias_predictions(examples, bias)]
        return {"bias_accuracy": 100 * float(np.mean(right))}

    def write(self, folder: Path, name: str, examples: Sequence[Any], predictions: Any) -> None:
        """Writes a split's predictions in the benchmark's official format."""
        self.write_for_user(folder / f"{name}.json", Split(name, list(examples)), predictions)

    def check_output(self, path: Path, split: Split) -> None:
        """Refuses, before the model runs, what `write_for_user` could not honour."""
        if is_table(path):
            raise UserError(f"{path}: answers are written as JSON. End its name in .json.")

    def write_for_user(self, path: Path, split: Split, predictions: Any) -> None:
        """Writes the output of the `predict` command."""
        write_json(path, {o.id: o.answer for o in self.outcomes(split.examples, predictions)})

    @property
    def text_counts(self) -> tuple[int, ...]:
        """How many texts an input may have, for `Model.predict`."""
        return (self.num_text_fields,) if self.num_text_fields else (1, 2)

    def check_text_fields(self, split: Split) -> None:
        """Refuses examples that have more texts than the model reads, or fewer."""
        for example in split.examples:
            if len(example.texts) not in self.text_counts:
                raise UserError(
                    f"{split.source}, id {example.id}: it has {len(example.texts)} text(s), and "
                    f"the model reads {self.text_counts[-1]}. Give --text as many columns."
                )

    def texts_in(self, records: Iterable[Record], columns: Columns) -> list[tuple[str, ...]]:
        """Each row's texts in a data frame, for `Model.predict`."""
        split = labelled_text.from_records(records, "The table", columns, labelled=False)
        return [example.texts for example in split.examples]

    def example(self, key: str, texts: tuple[str, ...]) -> Any:
        """An unlabelled example of these texts, for `Model.predict`."""
        raise UserError("This model reads more than text. Use the predict command.")

    def answers(self, examples: Sequence[Any], predictions: Any) -> list[Any]:
        """Each example's answer, for `Model.predict`."""
        return [outcome.answer for outcome in self.outcomes(examples, predictions)]

    def probabilities(self, predictions: Any) -> np.ndarray:
        """`[examples, labels]`, for `Model.probabilities`."""
        raise UserError("Only a classifier has probabilities. Use predict.")
