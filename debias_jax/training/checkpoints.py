"""Orbax checkpoints of plain host arrays, so that any set of devices can restore them."""

import contextlib
import logging
import re
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from debias_jax.errors import UserError
from debias_jax.parts.method import Params
from debias_jax.progress import silenced
from debias_jax.storage.files import absolute, is_remote
from debias_jax.storage.migrations import migrate_progress
from debias_jax.training import hosts
from debias_jax.training.step import TrainState

_log = logging.getLogger(__name__)

_OUT_OF_ROOM = re.compile(r"No space left on device|Disk quota exceeded|File too large")
_MISREAD_IN_PATHS = re.compile(r"[][*?\\\ud800-\udfff]|\w\w:/|\.__lock")
"""Orbax takes a path for a pattern or an address, and TensorStore reserves some names."""


class Checkpoints(contextlib.AbstractContextManager["Checkpoints"]):
    """The newest two states of a run. The primary host writes them, in the background.

    Optimisers' and methods' states are stored as flat lists, so their classes may change.
    """

    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        self._folder = folder
        self._writes = not read_only and hosts.is_primary()
        self._damaged: list[int] = []
        if self._writes:
            folder.mkdir(parents=True, exist_ok=True)
        self._stack = contextlib.ExitStack()
        path = self._stack.enter_context(_under_a_plain_name(folder))
        # Each host holds the whole state, so none needs to wait for another.
        host = hosts.index()
        alone = ocp.options.MultiprocessingOptions(host, {host}, f"host{host}")
        with silenced("absl"):  # Orbax warns of every read-only folder.
            options = ocp.CheckpointManagerOptions(
                max_to_keep=2 if self._writes else None,
                read_only=not self._writes,
                create=False,
                cleanup_tmp_directories=self._writes,
                multiprocessing_options=alone if hosts.count() > 1 else type(alone)(),
            )
            self._manager = ocp.CheckpointManager(path, options=options)

    def __exit__(self, *_: object) -> None:
        with self._stack, self._explaining_a_full_disk():
            self._manager.close()

    def save(self, state: TrainState) -> None:
        if not self._writes:
            return
        # On a CPU these are the step's own buffers. Orbax copies them before `save` returns.
        state = jax.tree.map(np.asarray, state)
        items: dict[str, Any] = {"params": state.params, "progress": _progress(state)}
        arguments: dict[str, Any] = {k: ocp.args.StandardSave(tree) for k, tree in items.items()}
        arguments["checksums"] = ocp.args.JsonSave({k: _checksum(t) for k, t in items.items()})
        with self._explaining_a_full_disk():
            while self._damaged:
                # Set aside and not deleted, since a passing fault of the disk looks the same.
                step = self._damaged.pop()
                (self._folder / str(step)).rename(self._folder / f"damaged-{step}-{time.time_ns()}")
                self._manager.reload()
            self._manager.save(int(state.step), args=ocp.args.Composite(**arguments))

    def wait(self) -> None:
        with self._explaining_a_full_disk():
            self._manager.wait_until_finished()

    def restore(self, like: TrainState) -> TrainState | None:
        """The newest sound state, if there is one. `like` gives its structure."""
        items = self._newest("params", "progress")
        if items is None:
            return None
        progress = migrate_progress(items["progress"])
        stored = items["params"], progress["optimizers"], progress["methods"]
        expected = like.params, jax.tree.leaves(like.optimizers), jax.tree.leaves(like.methods)
        if jax.tree.map(np.shape, stored) != jax.tree.map(lambda leaf: leaf.shape, expected):
            raise UserError(
                f"{self._folder} holds other arrays than the model and the method now have. "
                "Restore their code, or use another --workdir."
            )
        optimizers = jax.tree.unflatten(jax.tree.structure(like.optimizers), stored[1])
        methods = jax.tree.unflatten(jax.tree.structure(like.methods), stored[2])
        return TrainState(progress["step"], progress["seed"], stored[0], optimizers, methods)

    def params(self) -> Params | None:
        """The newest sound parameters alone."""
        items = self._newest("params")
        return items and items["params"]

    def _newest(self, *names: str) -> Any:
        for step in sorted(self._manager.all_steps(), reverse=True):
            arguments: dict[str, Any] = {name: ocp.args.StandardRestore() for name in names}
            arguments["checksums"] = ocp.args.JsonRestore()
            try:
                items = self._manager.restore(step, args=ocp.args.Composite(**arguments))
                if all(_checksum(items[name]) == items["checksums"][name] for name in names):
                    return items
                cause = "its checksum is wrong"
            except Exception as error:  # Orbax and TensorStore share no error type.
                cause = str(error).strip().partition("\n")[0][:120]
            _log.warning("%s/%d is damaged (%s). Trying the one before.", self._folder, step, cause)
            self._damaged.append(step)
        if self._damaged:
            raise UserError(
                f"{self._folder}: no checkpoint can be read. If that lasts, restore the folder "
                "from a copy, or use another --workdir."
            )
        return None

    @contextlib.contextmanager
    def _explaining_a_full_disk(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if (cause := _OUT_OF_ROOM.search(f"{error} {error.__cause__}")) is None:
                raise
            raise UserError(
                f"{self._folder}: a checkpoint could not be written ({cause[0]}). Earlier ones are "
                "kept. Free some space, and run the same command to resume."
            ) from error


@contextlib.contextmanager
def _under_a_plain_name(folder: Path) -> Iterator[Path]:
    path = absolute(folder)
    if is_remote(path) or not _MISREAD_IN_PATHS.search(path.as_posix()):
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, "checkpoints")
        link.symlink_to(path, target_is_directory=True)
        yield link


def _progress(state: TrainState) -> dict[str, Any]:
    states = {"optimizers": state.optimizers, "methods": state.methods}
    lists = {name: leaves for name, tree in states.items() if (leaves := jax.tree.leaves(tree))}
    return {"step": state.step, "seed": state.seed} | lists


def _checksum(tree: Any) -> int:
    checksum = 0
    for leaf in jax.tree.leaves(tree):
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum
