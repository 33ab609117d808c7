"""Orbax checkpoints of plain host arrays, so that any set of devices can restore them."""

import contextlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from debias_jax.training.objective import Params
from debias_jax.training.step import TrainState


class Checkpoints(contextlib.AbstractContextManager["Checkpoints"]):
    """The newest two states of a run. A checkpoint is written in the background."""

    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        options = ocp.CheckpointManagerOptions(
            max_to_keep=None if read_only else 2,
            read_only=read_only,
            create=not read_only,
            cleanup_tmp_directories=not read_only,
        )
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    def __exit__(self, *_: object) -> None:
        self._manager.close()

    @property
    def latest_step(self) -> int | None:
        return self._manager.latest_step()

    def save(self, state: TrainState) -> None:
        # Copied, because on a CPU the next step would overwrite these very buffers.
        state = jax.tree.map(np.array, state)
        items = {"params": state.params, "progress": state._replace(params={})._asdict()}
        arguments = {name: ocp.args.StandardSave(tree) for name, tree in items.items()}
        self._manager.save(int(state.step), args=ocp.args.Composite(**arguments))

    def restore(self, like: TrainState) -> TrainState:
        """The newest state. `like` gives its structure, and may be abstract."""
        progress = jax.tree.map(
            lambda leaf: np.empty(leaf.shape, leaf.dtype), like._replace(params={})._asdict()
        )
        return TrainState(**self._restore("progress", progress))._replace(params=self.params())

    def params(self) -> Params:
        """The newest parameters alone."""
        return self._restore("params", None)

    def _restore(self, item: str, like: Any) -> Any:
        arguments = ocp.args.Composite(**{item: ocp.args.StandardRestore(like)})
        return self._manager.restore(self.latest_step, args=arguments)[item]
