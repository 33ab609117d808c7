"""A Flax NNX module behind Linen's `init` and `apply`, which are what the step calls."""

import inspect
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from flax import nnx
from flax.traverse_util import flatten_dict, unflatten_dict

from debias_jax.errors import UserError

_COLLECTIONS = {"params": nnx.Param, "state": nnx.Not(nnx.Any(nnx.Param, nnx.RngState))}


class NNXAdapter(nn.Module):
    """Makes the NNX module anew in each trace, and gives it the stored variables.

    Its `nnx.Param`s are the Linen `params`, under their attributes' names. Its other variables,
    such as BatchNorm's, are the collection `state`. Its random streams are not stored. They start
    from the step's key, so a resumed run drops the same units as an unbroken one.
    """

    make: Callable[[nnx.Rngs], nnx.Module]

    @classmethod
    def of_instance(cls, module: object) -> "NNXAdapter":
        """The adapter of a module that is made already. Training starts from its values."""
        if not isinstance(module, nnx.Module):
            raise UserError(
                f"The architecture's module is a {type(module).__name__}. Expected an instance of "
                "a Flax module, from Linen or NNX."
            )

        def make(rngs: nnx.Rngs) -> nnx.Module:
            copy = nnx.clone(module)
            for _, node in nnx.iter_graph(copy):
                if isinstance(node, nnx.RngStream):
                    node.key[...] = jax.random.split(rngs(), node.key.shape)
            return copy

        return cls(make)

    @nn.compact
    def __call__(self, inputs: Any, train: bool = False) -> Any:
        stream = "params" if self.is_initializing() else "dropout"
        rngs = nnx.Rngs(self.make_rng(stream) if self.has_rng(stream) else 0)
        module: Any = self.make(rngs)
        paths = {name: list(_variables(module, name)) for name in _COLLECTIONS}
        if self.is_initializing():
            self._store(module, paths)
        else:
            self._load(module, paths)
        if train:
            module.train()
        else:
            module.eval()
        offered = {"train": train, "rngs": rngs}
        declared = inspect.signature(module).parameters
        output = module(inputs, **{name: offered[name] for name in offered.keys() & declared})
        if train:
            self._store(module, {"state": paths["state"]})
        return output

    def _load(self, module: nnx.Module, paths: dict[str, list[tuple[Any, ...]]]) -> None:
        for collection, wanted in paths.items():
            stored = flatten_dict(self.variables.get(collection, {}))
            nnx.update(module, unflatten_dict({path: stored[_names(path)] for path in wanted}))

    def _store(self, module: nnx.Module, paths: dict[str, list[tuple[Any, ...]]]) -> None:
        for collection, wanted in paths.items():
            values = _variables(module, collection)
            for name, tree in unflatten_dict({_names(p): values[p] for p in wanted}).items():
                self.put_variable(collection, name, tree)


def _variables(module: nnx.Module, collection: str) -> dict[tuple[Any, ...], jax.Array]:
    values = flatten_dict(nnx.to_pure_dict(nnx.state(module, _COLLECTIONS[collection])))
    return {path: value for path, value in values.items() if value is not None}


def _names(path: tuple[Any, ...]) -> tuple[str, ...]:
    """A path as checkpoints store it. The items of an NNX list have integer keys."""
    return tuple(map(str, path))
