"""A variant of an experiment: a change to its data, its model or its method."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from debias_jax.data.examples import Split
from debias_jax.parts.architecture import Architecture
from debias_jax.parts.method import Method


@dataclasses.dataclass(frozen=True, kw_only=True)
class Variant:
    """A named change to an experiment. By default it changes nothing."""

    drops_scored_contexts: bool = False
    """Whether a passage that is scored may not be trained on."""
    adapt_model: Callable[[Architecture], Architecture] = lambda architecture: architecture
    adapt_method: Callable[[Method], Method] = lambda method: method

    @property
    def sources(self) -> list[str]:
        """What it may read besides the examples."""
        return []

    def select(self, split: Split, name: str, source: str, data_dir: Path | None) -> None:
        """Keeps some of a split's examples, as soon as it is read."""

    def edit(self, split: Split, name: str, labels: tuple[str, ...]) -> None:
        """Changes a split's examples, once the classes are known."""
