"""The parts of an experiment. A config names each, and the built-in ones are made the same way.

docs/architecture.md has a recipe for each kind.
"""

from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import Split
from debias_jax.data.shortcut import Shortcut
from debias_jax.losses.targets import Targets
from debias_jax.models.outputs import ModelOutput
from debias_jax.parts.architecture import Architecture
from debias_jax.parts.bias import BiasModel
from debias_jax.parts.encoded import Encoded
from debias_jax.parts.method import Method, Stage, Terms, TrainingData
from debias_jax.parts.task import Outcome, Task
from debias_jax.settings import Settings

__all__ = [
    "Architecture",
    "BiasModel",
    "Corpus",
    "Encoded",
    "Method",
    "ModelOutput",
    "Outcome",
    "Settings",
    "Shortcut",
    "Split",
    "Stage",
    "Targets",
    "Task",
    "Terms",
    "TrainingData",
]
