"""The same steps from the same parameters, on one CPU device and on all of the accelerator's."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from debias_jax.config import load_settings
from debias_jax.runs.compile import untrained_run
from debias_jax.training.devices import Devices, divide_cpu
from debias_jax.training.loop import Trainer

_STEPS = 3
_SHARED = {
    "train.steps": _STEPS,
    "train.max_examples": 256,
    "train.precision": "highest",
    "runtime.max_shapes": 1,
    # A mask depends on the shape, and so on the devices.
    **dict.fromkeys(("transformer.dropout", "bidaf.dropout"), 0),
}


class Case(NamedTuple):
    config: str
    tolerance: float
    """Relative, in each step's loss and gradient norm."""
    keys: Mapping[str, object] = {}
    """For the accelerator's side alone."""
    pack: bool = True


_FUSED = {
    "transformer.fused_attention": True,
    "train.dtype": "bfloat16",
    "train.precision": "default",
}
CASES = {
    "transformer": Case("hans_bert:demo", 1e-3),
    "bidaf": Case("squad_adv:demo", 1e-3, pack=False),
    "fused_packed": Case("hans_bert:demo", 5e-2, _FUSED),
    "fused_padded": Case("hans_bert:demo", 5e-2, _FUSED, pack=False),
}


def measure(scratch: Path, *, small: bool) -> Iterator[tuple[str, object]]:
    divide_cpu(2)  # With no accelerator, two devices are compared with one.
    cpu = Devices(given=jax.devices("cpu")[:1])
    references = {}
    faults = []
    for name, case in CASES.items():
        if (run := (case.config, case.pack)) not in references:
            trainer = _trainer(case, {}, cpu)
            with jax.default_device(jax.devices("cpu")[0]):
                first = jax.tree.map(np.array, trainer.initial_state(0, {}))
            references[run] = first, _figures(trainer, first)
        first, expected = references[run]
        found = _figures(_trainer(case, case.keys, Devices()), first)
        difference = float(np.abs(found / expected - 1).max())
        yield name, {"relative_difference": difference, "tolerance": case.tolerance}
        if not difference <= case.tolerance:
            faults.append(name)
    if faults:
        sys.exit(f"The devices disagree on {', '.join(faults)}.")


def _trainer(case: Case, keys: Mapping[str, object], devices: Devices) -> Trainer:
    settings = load_settings(case.config, {**_SHARED, **keys, "runtime.pack": case.pack})
    unscored = {f"data.{name}": None for name in settings.evaluation_sources}
    return untrained_run(settings.with_keys(unscored), devices, None).trainer


def _figures(trainer: Trainer, first: Any) -> np.ndarray:
    state = trainer.devices.replicate(jax.tree.map(np.array, first))
    figures = []
    for step in range(_STEPS):
        state, report = trainer.step(state, trainer.batch(step))
        figures.append([report["loss"], report["gradient_norm"]])
    return np.array(figures, float)
