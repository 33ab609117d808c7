"""Makes a part of whatever a name stands for, be it built in or a user's, and checks its kind."""

import functools
import inspect
from collections.abc import Callable

import flax.linen as nn

from debias_jax.addresses import PartSpec
from debias_jax.architectures.own_module import SIZES, OwnModule
from debias_jax.errors import UserError
from debias_jax.parts import Architecture, BiasModel, Method, Task
from debias_jax.shortcuts.function import FunctionBias


def task(spec: PartSpec) -> Task:
    if not isinstance(found := spec.instance(), Task):
        raise spec.refuse(found, "a subclass of debias_jax.parts.Task")
    return found


def architecture(spec: PartSpec, like: Callable[[], Architecture]) -> Architecture:
    """A plain Flax module reads the inputs of the architecture that `like` makes."""
    expected = "the class of a Flax module, or a subclass of debias_jax.parts.Architecture"
    if isinstance(spec.target, nn.Module):
        raise UserError(f"model={spec.name} is an instance. Expected {expected}.")
    if inspect.isclass(spec.target) and issubclass(spec.target, nn.Module):
        fields = inspect.signature(spec.target).parameters
        spec.check_options(**{size: 0 for size in SIZES if size in fields})
        return OwnModule(like(), spec.target, spec.options)
    if not isinstance(found := spec.instance(), Architecture):
        raise spec.refuse(found, expected)
    return found


def bias(spec: PartSpec) -> BiasModel:
    if _required(spec) == 1 and not inspect.isclass(spec.target):
        spec.check_options("corpus")
        return FunctionBias(functools.partial(spec.target, **spec.options))
    found = spec.instance()
    if not callable(getattr(found, "fit_predict", None)):
        raise spec.refuse(found, "a function(corpus), or a class with fit_predict(corpus)")
    return found if hasattr(found, "cache_key") else FunctionBias(found.fit_predict)


def method(spec: PartSpec) -> Method:
    if _required(spec) == 2:
        spec.check_options("logits", "targets")
        return Method.of(functools.partial(spec.target, **spec.options))
    if not isinstance(found := spec.instance(), Method):
        raise spec.refuse(found, "a function(logits, targets), or a debias_jax.parts.Method")
    return found


def _required(spec: PartSpec) -> int:
    """How many positional arguments are left to give, after the options."""
    if not callable(spec.target):
        return 0
    return sum(
        parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        and parameter.default is parameter.empty
        and name not in spec.options
        for name, parameter in inspect.signature(spec.target).parameters.items()
    )
