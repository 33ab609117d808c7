"""Everything that knows about devices: set-up, replication and `pmap`."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Tree = TypeVar("Tree")

AXIS = "devices"


def divide_cpu(count: int) -> None:
    """Cuts the CPU into devices. Once anything has been computed, their number stays as it is."""
    if count > 1:
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", count)


class Devices:
    """The devices that share each batch. Each holds a whole copy of the state.

    Args:
        count: Uses only this many.
        local: Leaves out other hosts' devices, for work that a host may find in its own cache.
        given: Devices to compile for, in place of the real ones. One process then stands for all
            their hosts, and a mapped function is the program that those would run together.
    """

    def __init__(
        self, count: int | None = None, *, local: bool = False, given: Sequence[Any] = ()
    ) -> None:
        devices = given or (jax.local_devices() if local else jax.devices())
        self._devices = sorted(devices, key=lambda device: device.process_index)[:count]
        here = given or jax.local_devices()
        self.local_indices = [i for i, device in enumerate(self._devices) if device in here]
        """The indices of this host's devices among all."""
        self.on_one_host = len({device.process_index for device in self._devices}) == 1
        self.platform: str = self._devices[0].platform
        self._mesh = Mesh(np.array([self._devices[i] for i in self.local_indices]), (AXIS,))

    def __len__(self) -> int:
        return len(self._devices)

    def __str__(self) -> str:
        return f"{len(self)} x {self._devices[0].device_kind}"

    def describe(self) -> list[str]:
        return [device.device_kind for device in self._devices]

    def replicate(self, tree: Tree) -> Tree:
        return jax.device_put(tree, NamedSharding(self._mesh, PartitionSpec()))

    def shard(self, tree: Tree) -> Tree:
        """Starts to copy each slice of the first axis to its device, on this host."""
        return jax.device_put(tree, NamedSharding(self._mesh, PartitionSpec(AXIS)))

    def abstract(self, replicated: Any, sharded: Any) -> tuple[Any, Any]:
        """The shapes of a mapped function's two arguments, placed as they will be."""

        def place(tree: Any, *axes: str) -> Any:
            sharding = NamedSharding(self._mesh, PartitionSpec(*axes))
            return jax.tree.map(
                lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), tree
            )

        return place(replicated), place(sharded, AXIS)

    def map_step(self, step: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        """Compiles `step(state, shard)`, whose results agree on all devices. It donates `state`."""
        return jax.pmap(
            step, AXIS, in_axes=(None, 0), out_axes=None, donate_argnums=0, devices=self._devices
        )

    def map_predict(self, predict: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        """Compiles `predict(params, shard)`. Every host gets all devices' results, stacked."""
        if self.on_one_host:
            return jax.pmap(predict, AXIS, in_axes=(None, 0), devices=self._devices)

        def gathered(params: Any, shard: Any) -> Any:
            return jax.lax.all_gather(predict(params, shard), AXIS)

        return jax.pmap(gathered, AXIS, in_axes=(None, 0), out_axes=None, devices=self._devices)


def sum_across(tree: Tree) -> Tree:
    """Inside a mapped function, the sum over all devices."""
    # On one device, XLA would still copy the whole tree.
    return tree if count() == 1 else jax.lax.psum(tree, AXIS)


def max_across(value: jax.Array) -> jax.Array:
    return jax.lax.pmax(value, AXIS)


def count() -> int:
    """Inside a mapped function, how many devices there are."""
    return jax.lax.axis_size(AXIS)


def index() -> jax.Array:
    """Inside a mapped function, this device's number."""
    return jax.lax.axis_index(AXIS)
