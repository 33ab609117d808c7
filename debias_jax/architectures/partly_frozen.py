"""A main model as the trainer sees it: without its frozen layers, or without its unused tokens."""

import contextlib
import dataclasses
import filecmp
import functools
from pathlib import Path
from typing import Any, cast

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from debias_jax.architectures.frozen_states import FrozenLayers
from debias_jax.architectures.token_features import GENERATED, TokenFeaturizer, TokenTexts
from debias_jax.models.transformer import TokenInputs
from debias_jax.parts import Architecture, Corpus, Encoded, Task
from debias_jax.parts.encoded import Shape, Texts
from debias_jax.parts.method import Params
from debias_jax.storage import weights
from debias_jax.storage.files import is_remote
from debias_jax.training.ordering import cut
from debias_jax.training.used_rows import EmbeddingSubset

_FILE = "frozen.safetensors"
_TOKEN_TABLE = "encoder", "pieces", "embedding"
_ARRAY_SUFFIXES = ".safetensors", ".npz"
_ROWS_AT_ONCE = 4_096


@dataclasses.dataclass(frozen=True)
class PartlyFrozenModel:
    """A main model, of which the layers above any frozen ones are trained.

    The frozen weights are no part of a checkpoint. They are saved once, beside the featurizer.
    Runs that share one of these read the pretrained weights once, compile the frozen layers once,
    and store one copy of them.
    """

    architecture: Architecture
    task: Task
    featurizer: Any
    corpus: Corpus
    assets: Path | None = None
    """Where a run that has begun has its frozen weights."""
    _saved_in: list[Path] = dataclasses.field(default_factory=list, init=False, compare=False)

    @property
    def module(self) -> nn.Module:
        """The part that is trained."""
        if self._split is None:
            return self.architecture.module(self.task, self.featurizer)
        return self._split[1]

    @property
    def reads_packed(self) -> bool:
        return self.architecture.reads_packed and self._split is None

    def prune_vocabulary(self, rows: Encoded) -> tuple[nn.Module, Encoded, EmbeddingSubset | None]:
        """The module and these rows, cut down to the pretrained tokens that they use."""
        has_table = self.reads_packed and isinstance(self.featurizer, TokenFeaturizer)
        if not has_table or f"hub:{GENERATED}" in self.architecture.sources:
            return self.module, rows, None
        size = self.featurizer.vocabulary_size
        tokens = UsedTokens.of(rows.texts, size)
        config = dataclasses.replace(self.featurizer.config, vocabulary_size=len(tokens.ids))
        featurizer = dataclasses.replace(self.featurizer, config=config)
        return (
            self.architecture.module(self.task, featurizer),
            dataclasses.replace(rows, texts=tokens),
            EmbeddingSubset(_TOKEN_TABLE, tokens.ids, size),
        )

    def pretrained(self) -> Params:
        """The top-level parameters of `module` that do not start from random values."""
        if self._split is None:
            return dict(self._pretrained)
        frozen = flatten_dict(self._frozen)
        upper = {
            path: leaf
            for path, leaf in flatten_dict(self._pretrained).items()
            if path not in frozen or path in self._upper_paths
        }
        return unflatten_dict(upper)

    def inputs(self, encoded: Encoded) -> Encoded:
        """The rows as `module` reads them."""
        if self._split is None:
            return encoded
        states = self._lower(cast(TokenTexts, encoded.texts))
        return dataclasses.replace(encoded, texts=states, tokens=encoded.texts)

    def save(self, assets: Path) -> None:
        """Writes the featurizer and the frozen weights, so that the folder stands alone.

        Where the file system allows it, arrays that it has read from or written to another folder
        become hard links to those files, and take no more room.
        """
        self.featurizer.save(assets)
        if self._split is not None:
            weights.save_tree(assets / _FILE, self._frozen)
        others = [folder for folder in (self.assets, *self._saved_in) if folder]
        if not is_remote(assets):
            for path in [path for path in assets.glob("*") if path.suffix in _ARRAY_SUFFIXES]:
                _link_to_a_twin(path, [folder / path.name for folder in others])
        self._saved_in.append(assets)

    @functools.cached_property
    def _split(self) -> tuple[nn.Module, nn.Module] | None:
        return self.architecture.split_frozen(self.task, self.featurizer)

    @functools.cached_property
    def _pretrained(self) -> Params:
        # On the host, since a run donates the device arrays that it starts from.
        return jax.device_get(self.architecture.pretrained(self.corpus, self.featurizer))

    @functools.cached_property
    def _upper_paths(self) -> set[tuple[str, ...]]:
        """The trained weights. A few, such as DeBERTa's relative positions, are frozen too."""
        assert self._split is not None
        lower, upper = self._split
        inputs = jax.eval_shape(lower.apply, {"params": self._frozen}, _sample())
        return set(flatten_dict(jax.eval_shape(upper.init, jax.random.key(0), inputs)["params"]))

    @functools.cached_property
    def _frozen(self) -> Params:
        assert self._split is not None
        if self.assets is not None:
            return weights.load_tree(self.assets / _FILE)
        init = functools.partial(self._split[0].init, jax.random.key(0), _sample())
        if not (pretrained := flatten_dict(self._pretrained)):
            return jax.device_get(jax.jit(init)()["params"])
        paths = flatten_dict(jax.eval_shape(init)["params"])
        return unflatten_dict({path: pretrained[path] for path in paths})

    @functools.cached_property
    def _lower(self) -> FrozenLayers:
        assert self._split is not None
        return FrozenLayers(self._split[0], self._frozen, self.featurizer.config)


def with_frozen(params: Params, assets: Path) -> Params:
    """A stored model's whole parameters, given those that were trained."""
    if not (assets / _FILE).exists():
        return params
    return _merged(weights.load_tree(assets / _FILE), params)


@dataclasses.dataclass(frozen=True)
class UsedTokens:
    """Texts with their tokens renumbered, for a model that has only the tokens that occur."""

    texts: Texts
    ids: np.ndarray
    """The ids that occur, in order."""
    new_ids: np.ndarray
    """For each id, its index in `ids`."""

    @classmethod
    def of(cls, texts: Texts, vocabulary_size: int) -> "UsedTokens":
        is_used = np.zeros(vocabulary_size, bool)
        for rows in cut(np.arange(len(texts.lengths)), _ROWS_AT_ONCE):
            inputs = texts.collate(rows, texts.extent(rows))
            is_used[inputs.ids[inputs.mask]] = True
        new_ids = np.where(is_used, is_used.cumsum() - 1, 0).astype(np.int32)
        return cls(texts, np.flatnonzero(is_used), new_ids)

    @property
    def lengths(self) -> np.ndarray:
        return self.texts.lengths

    def extent(self, rows: np.ndarray) -> Shape:
        return self.texts.extent(rows)

    def collate(self, rows: np.ndarray, shape: Shape) -> TokenInputs:
        inputs = self.texts.collate(rows, shape)
        return inputs._replace(ids=self.new_ids[inputs.ids])


def _merged(frozen: Params, trained: Params) -> Params:
    return unflatten_dict(flatten_dict(frozen) | flatten_dict(trained))


def _link_to_a_twin(path: Path, candidates: list[Path]) -> None:
    """Makes a file a hard link to the first candidate with its bytes and its permissions."""
    link = path.with_name(f".{path.name}.link")
    for twin in candidates:
        if twin == path or is_remote(twin):
            continue
        with contextlib.suppress(OSError):  # It is gone, or on another disk. The copy then stays.
            if twin.stat().st_mode == path.stat().st_mode and filecmp.cmp(twin, path, False):
                link.hardlink_to(twin)
                link.replace(path)
                return


def _sample() -> TokenInputs:
    return TokenInputs(np.zeros((1, 2), np.int32), np.zeros((1, 2), np.int8), np.ones((1, 2), bool))
