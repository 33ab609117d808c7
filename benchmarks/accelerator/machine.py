"""The devices and the libraries that the check runs on."""

import importlib.metadata
import sys
from collections.abc import Iterator
from pathlib import Path

import jax


def measure(scratch: Path, *, small: bool) -> Iterator[tuple[str, object]]:
    yield "devices", [device.device_kind for device in jax.devices()]
    yield "versions", {name: importlib.metadata.version(name) for name in ("jax", "flax")}
    if jax.default_backend() == "cpu" and not small:
        sys.exit('JAX finds no accelerator. Run .venv/bin/pip install ".[cuda]", or give --small.')
