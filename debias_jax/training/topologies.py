"""Devices to compile for, which need not be there."""

import dataclasses
import math
import os
import re
from typing import Any

import jax
from jax.experimental import topologies

from debias_jax.errors import UserError
from debias_jax.training.devices import Devices, divide_cpu

_CHIP_MEMORY = {"v3": 32, "v4": 32, "v5e": 16, "v5p": 95, "v6e": 32}
"""In GiB, as Google publishes it."""
_MEGACORE_CHIPS = ("v4", "v5p")
"""A real slice joins the two cores of each into one device. The compiler does only if asked."""


@dataclasses.dataclass(frozen=True)
class Topology:
    """A kind of chip and a grid of them, as in `v5e:2x4`, or `cpu:N`."""

    name: str
    chip: str
    chips: int

    @classmethod
    def named(cls, name: str) -> "Topology":
        chip, _, grid = name.partition(":")
        more_axes = "" if chip == "cpu" else r"(x[1-9]\d*){1,2}"
        if chip not in (*_CHIP_MEMORY, "cpu") or not re.fullmatch(r"[1-9]\d*" + more_axes, grid):
            raise UserError(
                f"--topology={name} names no slice. Give one of {', '.join(_CHIP_MEMORY)} with its "
                "grid of chips, such as v5e:2x4, or cpu:N."
            )
        return cls(name, chip, math.prod(map(int, grid.split("x"))))

    def devices(self) -> Devices:
        """The devices to compile for. Call it before any computation: it limits JAX to CPUs."""
        os.environ["TPU_SKIP_MDS_QUERY"] = "1"  # Or libtpu asks a cloud's server what it runs on.
        jax.config.update("jax_platforms", "cpu")
        return Devices(given=self._cpus() if self.chip == "cpu" else self._tpus())

    def bytes_per_device(self, devices: Devices) -> int:
        """One device's memory. A v3 chip holds two devices, and a CPU's share the machine's."""
        if self.chip == "cpu":
            return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // len(devices)
        return _CHIP_MEMORY[self.chip] * 2**30 * self.chips // len(devices)

    def _cpus(self) -> list[Any]:
        divide_cpu(self.chips)
        if len(found := jax.devices()) < self.chips:
            raise UserError(f"JAX has started with {len(found)} CPU device(s). Use a new process.")
        return found[: self.chips]

    def _tpus(self) -> list[Any]:
        options: dict[str, object] = {}
        if self.chip in _MEGACORE_CHIPS:
            options["chip_config_name"] = "megacore"
        if self.chips == 1:  # The default, four chips to a host, is refused for a slice of one.
            options["chips_per_host_bounds"] = (1, 1, 1)
        try:
            return topologies.get_topology_desc(self.name, "tpu", **options).devices
        except RuntimeError as error:
            if "not installed" in str(error):
                raise UserError(
                    f'{self.name} needs the TPU compiler, libtpu. Run pip install "jax[tpu]" on '
                    "x86-64 Linux, which needs no chip, or try --topology=cpu:8."
                ) from error
            raise UserError(f"libtpu refused {self.name}: {error} Check the grid.") from error
