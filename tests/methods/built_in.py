"""The built-in methods, made as a config makes them."""

from debias_jax.addresses import PartSpec
from debias_jax.config import load_settings
from debias_jax.methods.plain import plain
from debias_jax.parts import Task


def method(name, **keys):
    settings = load_settings("quickstart", {"entropy_weight": 0.5, **keys})
    if name == "none":  # It is this, once its `prepare` has made the biases uniform.
        return plain()
    return PartSpec.at("method", name, Task.methods[name], settings).instance()


METHODS = {name: method(name) for name in Task.methods}
