"""What a task and a featurizer must provide."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from debias_jax.data.examples import Split
from debias_jax.data.ragged import Ragged
from debias_jax.losses.methods import Targets

Shape = tuple[int, ...]


class Texts(Protocol):
    """Texts encoded for one family of models, a row each."""

    @property
    def lengths(self) -> np.ndarray:
        """`[rows, texts]`, the token counts."""

    def extent(self, rows: np.ndarray) -> Shape:
        """The least shape that holds these rows: a length per text, then any other sizes."""

    def collate(self, rows: np.ndarray, shape: Shape) -> Any:
        """The model's inputs for these rows."""


class Featurizer(Protocol):
    """Turns text into the inputs of one family of models. A run's folder keeps it."""

    def encode(self, texts: Sequence[tuple[str, ...]]) -> Texts: ...

    def save(self, folder: Path) -> None: ...


@dataclasses.dataclass(frozen=True)
class Encoded:
    """A split as the trainer wants it."""

    texts: Texts
    targets: Callable[[np.ndarray, Shape], Targets]

    @property
    def lengths(self) -> np.ndarray:
        return self.texts.lengths

    def extent(self, rows: np.ndarray) -> Shape:
        return self.texts.extent(rows)

    def collate(self, rows: np.ndarray, shape: Shape) -> tuple[Any, Targets]:
        return self.texts.collate(rows, shape), self.targets(rows, shape)


class Task(Protocol):
    """`bias_log_probs` always has a row per example: of classes, or of words by 2."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The class names in the order of the logits, if the task has any."""

    @property
    def texts(self) -> int:
        """How many texts each example has."""

    def check(self, split: Split) -> None:
        """Raises a `UserError` if the model could not read or be scored on these examples."""

    def encode(
        self, examples: Sequence[Any], featurizer: Any, bias_log_probs: Ragged | None
    ) -> Encoded:
        """Without a bias, the targets hold a uniform one."""

    def decode(
        self, examples: Sequence[Any], encoded: Encoded, log_probs: Sequence[np.ndarray]
    ) -> Any:
        """The predictions, in the form that `score` and `write` take."""

    def score(self, examples: Sequence[Any], predictions: Any) -> dict[str, float]: ...

    def diagnose(
        self,
        examples: Sequence[Any],
        predictions: Any,
        bias_log_probs: Ragged,
        gates: np.ndarray | None,
    ) -> dict[str, float]:
        """How the bias-only model does alone, and whatever else explains the scores."""

    def write(self, folder: Path, name: str, examples: Sequence[Any], predictions: Any) -> None:
        """Writes a split's predictions in the benchmark's official format."""

    def write_for_user(self, path: Path, split: Split, predictions: Any) -> None:
        """Writes the output of the `predict` command."""
