"""Trains only those rows of an embedding table that the training data uses.

The other rows get no gradient, so Adam would leave them alone, at the cost of reading them all at
every step. They get no weight decay here either. What is stored always has the whole table.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from debias_jax.parts.method import Params
from debias_jax.training.step import TrainState

Tree = TypeVar("Tree")


@dataclasses.dataclass(frozen=True)
class EmbeddingSubset:
    """Some rows of an embedding table, and the way between a state with them and a full one."""

    path: tuple[str, ...]
    """Where the table is within the model's parameters."""
    rows: np.ndarray
    size: int
    """How many rows the whole table has."""

    def prune(self, tree: Tree) -> Tree:
        """The table and the optimiser's moments for it, cut down to the used rows."""
        return self._change(tree, lambda table: np.asarray(table)[self.rows])

    def table(self, model_params: Params) -> np.ndarray:
        leaves = jax.tree.leaves_with_path(model_params)
        return next(np.asarray(leaf) for path, leaf in leaves if self._is_table(path))

    def full_params(self, params: Params, table: np.ndarray) -> Params:
        """The parameters with the full table, whose unused rows come from `table`."""
        return self._change(params, lambda used: self._filled(table.copy(), used))

    def full_state(self, state: TrainState, table: np.ndarray) -> TrainState:
        moments = self._change(
            state.optimizers, lambda used: self._filled(np.zeros(table.shape, used.dtype), used)
        )
        return state._replace(params=self.full_params(state.params, table), optimizers=moments)

    def full_shapes(self, tree: Tree) -> Tree:
        return self._change(tree, lambda used: used.update(shape=(self.size, *used.shape[1:])))

    def _filled(self, table: np.ndarray, used: Any) -> np.ndarray:
        table[self.rows] = used
        return table

    def _change(self, tree: Tree, change: Callable[[Any], Any]) -> Tree:
        return jax.tree.map_with_path(
            lambda path, leaf: change(leaf) if self._is_table(path) else leaf, tree
        )

    def _is_table(self, path: jax.tree_util.KeyPath) -> bool:
        return tuple(getattr(key, "key", None) for key in path[-len(self.path) :]) == self.path
