"""A training method: pure functions with explicit state, as an optax optimiser is."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Array, Float

from debias_jax.data.shortcut import Pair
from debias_jax.losses.targets import Targets
from debias_jax.models.outputs import ModelOutput
from debias_jax.parts.encoded import Encoded

Params = dict[str, Any]
State = Any
"""Any pytree."""
Metrics = dict[str, Array]

ENSEMBLE = "ensemble_log_probs"
"""A measure of this name is scored as the logits are, to compare the main model with it."""


class Terms(NamedTuple):
    """A batch's losses, row by row. Their mean is `sum(weight * loss) / sum(weight)`."""

    loss: Float[Array, "batch ..."]
    weight: Float[Array, "..."] | float = 1.0
    statistics: Mapping[str, Array] = {}
    """Other values with a row for each example. The means of the scalar ones are logged."""


@dataclasses.dataclass(frozen=True)
class Stage:
    """An earlier run that a later one learns from. It is trained plainly, in a subfolder."""

    folder: str
    overrides: Mapping[str, object] = dataclasses.field(default_factory=dict)
    """The dotted config keys in which it differs, such as `{"train.epochs": 2}`."""


BASELINE = Stage("baseline")
ORIGINAL = Stage("original", {"method": "original"})
"""The trained model that a run starts from, scored as it came."""

Teacher = Callable[[Encoded], Sequence[np.ndarray]]
"""A model's log-probabilities for each of some rows."""


class TrainedStage(Protocol):
    """A finished stage, and what it makes of each row of the training data."""

    def log_probs(self, rows: Encoded | None = None) -> Sequence[np.ndarray]:
        """For the training rows, or for others that `Workshop.encode` has made."""

    def hidden(self) -> np.ndarray:
        """A classifier's last hidden layer, `[rows, width]`."""

    def is_unseen(self) -> np.ndarray:
        """Which examples it was not trained on."""

    def with_output_layer(self, kernel: np.ndarray, bias: np.ndarray) -> Params:
        """Its parameters with another last layer, for `Method.params_from_stages` to return."""


class Workshop(Protocol):
    """The means to make new training rows, and to consult the model that training starts from."""

    def encode(self, examples: Sequence[Any]) -> Encoded:
        """Any examples as rows. One that is no training example has uniform biases."""

    def has_cue(self, examples: Sequence[Any]) -> np.ndarray:
        """In which of them a shortcut finds a cue."""

    def edits(self, teacher: Teacher, count: int) -> list[Pair]:
        """About so many edits of the training rows, aimed at what `teacher` leans on."""

    def edits_in_doubt(self, count: int) -> list[Pair]:
        """About so many edits of the fragments of rows that the `original` is least sure of."""

    def original(self, rows: Encoded) -> Sequence[np.ndarray]:
        """The model before the first step, as a `Teacher`. The run must keep its head."""


@dataclasses.dataclass(frozen=True)
class TrainingData:
    """What a method may look at before it trains."""

    examples: Sequence[Any]
    encoded: Encoded
    stage: Callable[[Stage], TrainedStage]
    classes: np.ndarray
    """Each example's class number. Empty unless the task is classification."""
    cells: np.ndarray
    """Each example's cell number. A cell is one group with one class. Empty without groups."""
    workshop: Workshop

    @property
    def cell_sizes(self) -> np.ndarray:
        """For each example, how many its cell has."""
        return np.bincount(self.cells)[self.cells]


@dataclasses.dataclass(frozen=True)
class Method:
    """How a main model is trained. Only `loss` is needed, and `dataclasses.replace` wraps one.

    `params` are the method's own trained parameters, such as a gate's. `state` is any other pytree
    that it carries from step to step. Both are checkpointed, and neither is exported. `means` has
    the mean `loss` and each of the `statistics`, over the whole batch on all devices.

    Attributes:
        loss: `(params, state, output, targets) -> Terms`, for one shard of a batch.
        init: `(output, targets, key) -> (params, state)`, given a batch for its shapes.
        update: `(state, means) -> state`, after each step.
        objective: `(state, means) -> (value, figures to log)`. The value is minimised.
        constants: Numbers that the step gives to `objective` among the `means`. Methods that
            differ only in these share a compiled step.
        measure: `(params, output, targets) -> {name: a value per example}`, on scored splits.
        warning: What to tell the user about some logged figures, if anything.
        prepare: Adds to the training rows' targets.
        stages: The runs that are trained first, for `prepare` to consult.
        params_from_stages: Makes the main model's parameters, in place of any training.
        adversary: A method whose own parameters are trained in a second update, after this one's.
        needs_bias: Whether it makes no sense without a bias-only model.
        needs_groups: Whether it reads `TrainingData.cells`.
        is_ensemble: Whether the bias is added to the logits.
        is_untrained: Whether it leaves a trained model as it came, and takes no step.
        bias_power: A reader divides by its bias to this power when it predicts.
    """

    loss: Callable[[Params, State, ModelOutput, Targets], Terms]
    _: dataclasses.KW_ONLY
    init: Callable[[ModelOutput, Targets, Array], tuple[Params, State]] = lambda *_: ({}, ())
    update: Callable[[State, Metrics], State] = lambda state, means: state
    objective: Callable[[State, Metrics], tuple[Array, Metrics]] = lambda _, m: (m["loss"], {})
    constants: Mapping[str, float] = dataclasses.field(default_factory=dict, hash=False)
    measure: Callable[[Params, ModelOutput, Targets], Metrics] = lambda *_: {}
    warning: Callable[[Mapping[str, float]], str | None] = lambda figures: None
    prepare: Callable[[TrainingData], Encoded] = lambda data: data.encoded
    stages: tuple[Stage, ...] = ()
    params_from_stages: Callable[[TrainingData], Params] | None = None
    adversary: "Method | None" = None
    needs_bias: bool = False
    needs_groups: bool = False
    is_ensemble: bool = False
    is_untrained: bool = False
    bias_power: float = 0.0

    @classmethod
    def of(cls, loss: Callable[[Array, Targets], Terms | Array], **fields: Any) -> "Method":
        """A method with no parameters and no state, from `loss(logits, targets)`."""

        def terms(params: Params, state: State, output: ModelOutput, targets: Targets) -> Terms:
            result = loss(output.logits, targets)
            return result if isinstance(result, Terms) else Terms(result)

        return cls(terms, **fields)

    def reading(self, constants: Metrics) -> "Method":
        """The method, with arrays in place of its `constants`."""
        return dataclasses.replace(
            self, objective=lambda state, means: self.objective(state, means | constants)
        )
