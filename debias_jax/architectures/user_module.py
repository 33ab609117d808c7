"""A user's Flax module, from Linen or NNX, as a main model."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import flax.linen as nn

from debias_jax.parts import Architecture, Corpus, Task
from debias_jax.parts.architecture import Featurizer

SUPPLIED = ("classes", "vocabulary_size", "rngs")
"""The arguments that a module's class is given, if it declares them. `rngs` is for NNX."""


def is_flax_module(kind: type) -> bool:
    """Whether this is the class of a Linen or an NNX module. It spares the slow import of NNX."""
    bases = {(base.__module__, base.__name__) for base in kind.__mro__}
    return issubclass(kind, nn.Module) or ("flax.nnx.module", "Module") in bases


def constructor(kind: Any) -> Callable[..., None]:
    """A function with the signature of a module's class, which NNX's metaclass hides."""
    return functools.partial(kind.__init__, None)


@dataclasses.dataclass(frozen=True)
class UserModule(Architecture):
    """A module that reads the inputs of the architecture `like`, and starts from random values."""

    like: Architecture
    module_class: type
    options: Mapping[str, Any]

    def new_featurizer(self, corpus: Corpus) -> Featurizer:
        return self.like.new_featurizer(corpus)

    def load_featurizer(self, folder: Path, data_dir: Path | None) -> Featurizer:
        return self.like.load_featurizer(folder, data_dir)

    def module(self, task: Task, featurizer: Any) -> nn.Module:
        sizes = {"classes": len(task.labels), "vocabulary_size": featurizer.vocabulary_size}
        if issubclass(self.module_class, nn.Module):
            return self._instance(**sizes)
        from debias_jax.training.nnx_adapter import NNXAdapter

        return NNXAdapter(lambda rngs: self._instance(**sizes, rngs=rngs))

    def adapt(self, task: Task) -> Task:
        return self.like.adapt(task)

    @property
    def sources(self) -> list[str]:
        return self.like.sources

    @property
    def padding_limit(self) -> int | None:
        return self.like.padding_limit

    def describe_inputs(self, data_dir: Path | None) -> dict[str, dict[str, Any]]:
        return self.like.describe_inputs(data_dir)

    def pinned(self, inputs: dict[str, dict[str, Any]]) -> Architecture:
        return dataclasses.replace(self, like=self.like.pinned(inputs))

    def _instance(self, **offered: object) -> Any:
        declared = inspect.signature(constructor(self.module_class)).parameters
        supplied = {name: value for name, value in offered.items() if name in declared}
        return self.module_class(**{**supplied, **self.options})
