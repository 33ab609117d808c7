"""Makes a part of whatever a name stands for, be it built in or a user's, and checks its kind."""

import functools
import inspect
from collections.abc import Callable

from debias_jax.addresses import PartSpec
from debias_jax.architectures.user_module import SUPPLIED, UserModule, constructor, is_flax_module
from debias_jax.errors import UserError
from debias_jax.parts import Architecture, BiasModel, Method, Task
from debias_jax.shortcuts.function import FunctionBias


def task(spec: PartSpec) -> Task:
    """The task, from its class, a function that makes it, or the task itself."""
    if not isinstance(found := spec.instance(), Task):
        raise spec.refuse(found, "a subclass of debias_jax.parts.Task")
    return found


def architecture(spec: PartSpec, like: Callable[[], Architecture]) -> Architecture:
    """The main model. A plain Flax module reads the inputs of the architecture `like()`."""
    expected = "the class of a Flax module, or a subclass of debias_jax.parts.Architecture"
    if is_flax_module(type(spec.target)):
        raise UserError(f"model={spec.name} is an instance. Expected {expected}.")
    if inspect.isclass(spec.target) and is_flax_module(spec.target):
        init = constructor(spec.target)
        supplied = inspect.signature(init).parameters.keys() & SUPPLIED
        spec._replace(target=init).check_options(**dict.fromkeys(supplied))
        return UserModule(like(), spec.target, spec.options)
    if not isinstance(found := spec.instance(), Architecture):
        raise spec.refuse(found, expected)
    return found


def bias(spec: PartSpec) -> BiasModel:
    """A bias-only model, from a `function(corpus)` or from anything with `fit_predict`."""
    if _required(spec) == 1 and not inspect.isclass(spec.target):
        spec.check_options("corpus")
        return FunctionBias(functools.partial(spec.target, **spec.options))
    found = spec.instance()
    if not callable(getattr(found, "fit_predict", None)):
        raise spec.refuse(found, "a function(corpus), or a class with fit_predict(corpus)")
    return found if hasattr(found, "cache_key") else FunctionBias(found.fit_predict)


def method(spec: PartSpec) -> Method:
    """The method, from a loss `function(logits, targets)` or from whatever makes a `Method`."""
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
