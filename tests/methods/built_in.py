"""The built-in methods, made as a config makes them."""

import dataclasses
import types

import numpy as np

from debias_jax.addresses import PartSpec
from debias_jax.config import load_settings
from debias_jax.parts import Encoded, Task


def method(name, **keys):
    settings = load_settings("quickstart", {"entropy_weight": 0.5, **keys})
    made = PartSpec.at("method", name, Task.methods[name], settings).instance()
    return on_prepared_targets(made) if name == "none" else made


def on_prepared_targets(made):
    """The method, with its own `prepare` applied to whatever targets its loss is given."""

    def loss(params, state, output, targets):
        # `prepare` works on the host, and must leave nothing of these biases.
        targets = targets._replace(biases=tuple(np.full(b.shape, np.nan) for b in targets.biases))
        rows = made.prepare(types.SimpleNamespace(encoded=Encoded(None, lambda *_: targets)))
        return made.loss(params, state, output, rows.targets(None, None))

    return dataclasses.replace(made, loss=loss)


METHODS = {name: method(name) for name in Task.methods}
