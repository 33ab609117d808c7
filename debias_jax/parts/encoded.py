"""A split as the trainer wants it: rows of model inputs, and their targets."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from debias_jax.losses.targets import Targets

Shape = tuple[int, ...]
Outputs = Mapping[str, Sequence[np.ndarray]]
"""A model's outputs by name, then by row."""


class Texts(Protocol):
    """Texts encoded for one family of models, a row each."""

    @property
    def lengths(self) -> np.ndarray:
        """`[rows, texts]`, the token counts."""

    def extent(self, rows: np.ndarray) -> Shape:
        """The least shape that holds these rows: a length per text, then any other sizes."""

    def collate(self, rows: np.ndarray, shape: Shape) -> Any:
        """The model's inputs for these rows."""


@dataclasses.dataclass(frozen=True)
class Encoded:
    texts: Texts
    targets: Callable[[np.ndarray, Shape], Any] = lambda rows, shape: None
    example_index: np.ndarray | None = None
    """Each row's example, where an example may have several rows."""
    sampling_weights: np.ndarray | None = None
    """If given, each epoch draws its rows in proportion to these, with replacement."""
    tokens: Texts | None = None
    """What the task made, if `texts` are the states that frozen layers have given for it."""

    @property
    def lengths(self) -> np.ndarray:
        return self.texts.lengths

    def extent(self, rows: np.ndarray) -> Shape:
        return self.texts.extent(rows)

    def collate(self, rows: np.ndarray, shape: Shape) -> tuple[Any, Targets]:
        return self.texts.collate(rows, shape), self.targets(rows, shape)

    def gold(self) -> np.ndarray:
        """Every row's gold classes, for a task whose classes are the same in each row."""
        rows = np.arange(len(self.lengths))
        return np.asarray(self.targets(rows, self.extent(rows)).gold)

    def per_example(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """The mean over each example's rows."""
        if self.example_index is None:
            return np.array(values)
        parts = np.split(np.array(values), np.flatnonzero(np.diff(self.example_index)) + 1)
        return np.array([part.mean(axis=0) for part in parts])

    def with_extras(self, **per_example: np.ndarray) -> "Encoded":
        """Puts these arrays, which have a row for each example, into `Targets.extras`."""

        def add(rows: np.ndarray, targets: Targets) -> Targets:
            examples = rows if self.example_index is None else self.example_index[rows]
            extras = {name: values[examples] for name, values in per_example.items()}
            return targets._replace(extras={**targets.extras, **extras})

        return self._with(add)

    def with_uniform_biases(self) -> "Encoded":
        """The same rows, with biases that say nothing."""
        return self._with(lambda _, t: t._replace(biases=tuple(map(np.zeros_like, t.biases))))

    def with_teacher(self, log_probs: Sequence[np.ndarray]) -> "Encoded":
        """Makes a teacher's output for each row, however it was padded, the soft target."""

        def teach(rows: np.ndarray, targets: Targets) -> Targets:
            soft = np.zeros(targets.gold.shape, np.float32)
            for place, row in enumerate(rows):
                width = min(soft.shape[-1], log_probs[row].shape[-1])
                soft[place, ..., :width] = np.exp(log_probs[row][..., :width])
            return targets._replace(soft=soft)

        return self._with(teach)

    def _with(self, change: Callable[[np.ndarray, Targets], Targets]) -> "Encoded":
        return dataclasses.replace(
            self, targets=lambda rows, shape: change(rows, self.targets(rows, shape))
        )
