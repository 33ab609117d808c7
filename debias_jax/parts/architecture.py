"""A main model, with all that stands between it and the text."""

import abc
from pathlib import Path
from typing import Any, Protocol

import flax.linen as nn

from debias_jax.data.corpus import Corpus
from debias_jax.parts.method import Params
from debias_jax.parts.task import Task
from debias_jax.storage import weights


class Featurizer(Protocol):
    """Turns text into a model's inputs. Its `encode` is called by the task."""

    def save(self, folder: Path) -> None: ...


class Architecture(abc.ABC):
    """Makes a featurizer and a Flax module. A plain module is a model too, and needs none of this.

    The module maps the featurizer's inputs to logits or to a `ModelOutput`. If it takes `train`,
    it is given that flag. In training it has a `dropout` key, and may update its other variable
    collections, which are then averaged over the devices.
    """

    @abc.abstractmethod
    def new_featurizer(self, corpus: Corpus) -> Featurizer: ...

    @abc.abstractmethod
    def load_featurizer(self, folder: Path, data_dir: Path | None) -> Featurizer:
        """The inverse of the featurizer's `save`."""

    @abc.abstractmethod
    def module(self, task: Task, featurizer: Any) -> nn.Module: ...

    def pretrained(self, corpus: Corpus, featurizer: Any) -> Params:
        """The module's top-level parameters that do not start from random values."""
        return {}

    def kept_labels(self, data_dir: Path | None) -> tuple[str, ...] | None:
        """The labels of a pretrained head that it keeps, in the order of its logits."""
        return None

    def split_frozen(self, task: Task, featurizer: Any) -> tuple[nn.Module, nn.Module] | None:
        """For a built-in encoder with frozen layers: those, and the rest of `module`."""
        return None

    def adapt(self, task: Task) -> Task:
        """The task as this model must read it, such as in windows."""
        return task

    def export(self, params: Params, task: Task, featurizer: Any, folder: Path) -> bool:
        """Writes the module's parameters, and returns whether `transformers` can load them."""
        weights.save_tree(folder / "model.safetensors", params)
        return False

    def load_export(self, task: Task, featurizer: Any, folder: Path) -> Params:
        """The inverse of `export`."""
        return weights.load_tree(folder / "model.safetensors")

    @property
    def sources(self) -> list[str]:
        """What it reads besides the examples, such as word vectors, or a model as `hub:NAME`."""
        return []

    def describe_inputs(self, data_dir: Path | None) -> dict[str, dict[str, Any]]:
        """The `source` and `sha256` of each such input that must not change during a run."""
        return {}

    def pinned(self, inputs: dict[str, dict[str, Any]]) -> "Architecture":
        """The same architecture, held to the inputs that a run recorded, such as a hub's commit."""
        return self

    @property
    def padding_limit(self) -> int | None:
        """The length to which `Model.predict` may pad an input, so that it compiles few shapes."""
        return None

    @property
    def reads_packed(self) -> bool:
        """For a built-in model: whether `module` also takes texts that share rows."""
        return False

    @property
    def wants_device_per_core(self) -> bool:
        """Whether its operations are too small for a CPU's cores to share."""
        return False
