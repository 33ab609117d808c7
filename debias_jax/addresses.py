"""Parts by address, `package.module:object` or `path.py:object`. Built-in ones have one too."""

import functools
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from debias_jax.errors import UserError, suggest
from debias_jax.settings import Section, Settings, code_file
from debias_jax.storage.cache import code_digest


class PartSpec(NamedTuple):
    """What a config's `key=name` stands for, and the keyword arguments that go to it."""

    key: str
    name: str
    target: Any
    options: Mapping[str, object]

    @classmethod
    def at(
        cls,
        key: str,
        name: str,
        address: str,
        settings: Settings,
        options: Mapping[str, object] | None = None,
    ) -> "PartSpec":
        """A parameter that is annotated with `Settings`, or with a section of it, is given that."""
        target = import_object(address)
        sections = [settings, *(value for _, value in settings if isinstance(value, Section))]
        parameters = inspect.signature(target).parameters.values() if callable(target) else ()
        given = {
            parameter.name: section
            for parameter in parameters
            for section in sections
            if parameter.annotation is type(section)
        }
        return cls(key, name, target, given | dict(options or {}))

    def check_options(self, *given: object, **supplied: object) -> None:
        """`given` and `supplied` stand for the arguments that the library passes."""
        try:
            inspect.signature(self.target).bind(*given, **supplied | dict(self.options))
        except TypeError as error:
            options = {k: v for k, v in self.options.items() if not isinstance(v, Section)}
            raise UserError(
                f"{self.key}={self.name} cannot be called with options.{self.key}="
                f"{options}: {error}."
            ) from error

    def instance(self) -> Any:
        """A class or a function is called with the options. Any other object takes none."""
        if callable(self.target):
            if inspect.isabstract(self.target):
                missing = ", ".join(sorted(self.target.__abstractmethods__))
                raise UserError(f"{self.key}={self.name} is unfinished. Expected: {missing}.")
            self.check_options()
            return self.target(**self.options)
        if self.options:
            raise UserError(f"{self.key}={self.name} takes no options. Empty options.{self.key}.")
        return self.target

    def refuse(self, found: object, expected: str) -> UserError:
        kind = type(found).__name__
        return UserError(f"{self.key}={self.name} gives a {kind}. Expected {expected}.")


def import_object(address: str) -> object:
    """An error that the user's own code raises is left as it is, with its traceback."""
    place, _, name = address.rpartition(":")
    file = code_file(address)
    module = _import_module(place) if file is None else _import_file(file)
    if not hasattr(module, name):
        public = [known for known in vars(module) if not known.startswith("_")]
        raise UserError(f"{place} does not define {name}. {suggest(name, public)}")
    return getattr(module, name)


def _import_module(name: str) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        raise UserError(f"{name} is neither a module's name nor a path that ends in .py.")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise UserError(
            f"There is no module {name}. Install it, or give its file, as in path.py:object."
        ) from error


def _import_file(file: Path) -> ModuleType:
    if not file.is_file():
        raise UserError(f"{file}: there is no such file of code. Check the path, or restore it.")
    return _run_once(file, code_digest(file))


@functools.cache
def _run_once(file: Path, code: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"{file.stem}_{code[:12]}", file)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
