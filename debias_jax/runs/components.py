"""The parts that a config's names stand for."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np

from debias_jax.data.formats.columns import Columns
from debias_jax.parts import Architecture, BiasModel, Method, Split, Stage, Task
from debias_jax.parts.variant import Variant
from debias_jax.settings import TrainSettings
from debias_jax.shortcuts.specs import Shortcut
from debias_jax.training.objective import Objective

Locator = Callable[[Any, int], list[tuple[int, int]]]
"""The character ranges of an example's cues in its outcome's text, up to some length."""


@dataclasses.dataclass(frozen=True)
class Components:
    """The task, the model, the biases and the method of a run."""

    task: Task
    architecture: Architecture
    variant: Variant
    columns: Columns
    method: Method
    biases: tuple[tuple[str, BiasModel], ...] = ()
    """Each under its name in the config: `bias`, and then each of `shortcuts`."""
    stages: tuple[Stage, ...] = ()
    """The runs to train first: the method's, and the baseline if one is wanted."""
    shortcuts: tuple[Shortcut, ...] = ()

    @property
    def locate(self) -> Locator | None:
        def locate(example: Any, limit: int) -> list[tuple[int, int]]:
            return sorted(span for s in self.shortcuts for span in s.spans(example, limit))

        return locate if self.shortcuts and self.task.is_classification else None

    def has_cue(self, examples: Sequence[Any]) -> np.ndarray:
        """Which of a classifier's examples have words that one of the shortcuts finds."""
        shortcuts = self.shortcuts if self.task.is_classification else ()
        return np.array([any(s.locate(example) for s in shortcuts) for example in examples])

    def with_labels(self, labels: tuple[str, ...], texts: int | None) -> "Components":
        """The same parts, once the training data is known."""
        task = dataclasses.replace(self.task, labels=labels, num_text_fields=texts)
        return dataclasses.replace(self, task=task, columns=self.columns.keeping(labels))

    def read(
        self, source: str, data_dir: Path | None, *, name: str, labelled: bool = True
    ) -> Split:
        return self.task.read(source, data_dir, name=name, labelled=labelled, columns=self.columns)

    def objective(self, module: nn.Module, train: TrainSettings | None = None) -> Objective:
        task = self.task
        objective = Objective(
            module, self.method, readout=task.readout, adapt_logits=task.adapt_logits
        )
        if train is None:
            return objective
        return dataclasses.replace(objective, compute_dtype=train.dtype, precision=train.precision)
