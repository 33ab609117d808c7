"""A main model as the trainer sees it: whole, or only the layers above its frozen ones."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, cast

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from debias_jax.architectures.frozen_states import StateCache
from debias_jax.architectures.token_features import GENERATED, TokenTexts
from debias_jax.models.transformer import TokenInputs
from debias_jax.parts import Architecture, Corpus, Encoded, Task
from debias_jax.parts.encoded import Shape, Texts
from debias_jax.parts.method import Params
from debias_jax.storage import cache, weights
from debias_jax.storage.files import digest
from debias_jax.training.used_rows import EmbeddingSubset

_FILE = "frozen.safetensors"
_PIECES = "encoder", "pieces", "embedding"


@dataclasses.dataclass(frozen=True)
class PartlyFrozenModel:
    """Frozen weights are no part of a checkpoint. They are saved once, beside the featurizer."""

    architecture: Architecture
    task: Task
    featurizer: Any
    corpus: Corpus
    assets: Path | None = None
    """Where a run that has begun has its frozen weights."""

    @property
    def module(self) -> nn.Module:
        if self._halves is None:
            return self.architecture.module(self.task, self.featurizer)
        return self._halves[1]

    @property
    def reads_packed(self) -> bool:
        return self.architecture.reads_packed and self._halves is None

    def prune_vocabulary(self, rows: Encoded) -> tuple[nn.Module, Encoded, EmbeddingSubset | None]:
        """The module and these rows, cut down to the pretrained word pieces that they use."""
        if not self.reads_packed or f"hub:{GENERATED}" in self.architecture.sources:
            return self.module, rows, None
        size = self.featurizer.vocabulary_size
        pieces = UsedTokens.of(rows.texts, size)
        config = dataclasses.replace(self.featurizer.config, vocabulary_size=len(pieces.ids))
        featurizer = dataclasses.replace(self.featurizer, config=config)
        return (
            self.architecture.module(self.task, featurizer),
            dataclasses.replace(rows, texts=pieces),
            EmbeddingSubset(_PIECES, pieces.ids, size),
        )

    def pretrained(self) -> Params:
        params = self.architecture.pretrained(self.corpus, self.featurizer)
        if self._halves is None:
            return params
        frozen = flatten_dict(self._frozen)
        upper = {
            path: leaf
            for path, leaf in flatten_dict(params).items()
            if path not in frozen or path in self._upper_paths
        }
        return unflatten_dict(upper)

    def inputs(self, encoded: Encoded) -> Encoded:
        """The rows as `module` reads them."""
        if self._halves is None:
            return encoded
        return dataclasses.replace(encoded, texts=self._states(cast(TokenTexts, encoded.texts)))

    def save(self, assets: Path) -> None:
        self.featurizer.save(assets)
        if self._halves is not None:
            weights.save_tree(assets / _FILE, self._frozen)

    @functools.cached_property
    def _halves(self) -> tuple[nn.Module, nn.Module] | None:
        return self.architecture.split_frozen(self.task, self.featurizer)

    @functools.cached_property
    def _upper_paths(self) -> set[tuple[str, ...]]:
        """A few weights, such as DeBERTa's relative positions, are read by both halves."""
        assert self._halves is not None
        lower, upper = self._halves
        inputs = jax.eval_shape(lower.apply, {"params": self._frozen}, _sample())
        return set(flatten_dict(jax.eval_shape(upper.init, jax.random.key(0), inputs)["params"]))

    @functools.cached_property
    def _frozen(self) -> Params:
        assert self._halves is not None
        if self.assets is not None:
            return weights.load_tree(self.assets / _FILE)
        init = functools.partial(self._halves[0].init, jax.random.key(0), _sample())
        pretrained = flatten_dict(self.architecture.pretrained(self.corpus, self.featurizer))
        if not pretrained:
            return jax.device_get(jax.jit(init)()["params"])
        paths = flatten_dict(jax.eval_shape(init)["params"])
        return unflatten_dict({path: pretrained[path] for path in paths})

    @functools.cached_property
    def _states(self) -> StateCache:
        assert self._halves is not None
        config, apply = self.featurizer.config, jax.jit(self._halves[0].apply)
        variables = functools.cache(lambda: jax.device_put({"params": self._frozen}))
        content = [
            cache.fingerprint(flatten_dict(self._frozen, sep="/")),
            dataclasses.asdict(config),
        ]
        return StateCache(
            cache.cache_dir() / "states" / digest([sorted(part.items()) for part in content])[:32],
            lambda inputs: np.asarray(apply(variables(), inputs).states),
            config.width,
            config.positions,
        )


def with_frozen(params: Params, assets: Path) -> Params:
    """A model's whole parameters, given those that were trained."""
    if not (assets / _FILE).exists():
        return params
    return unflatten_dict(flatten_dict(weights.load_tree(assets / _FILE)) | flatten_dict(params))


def _sample() -> TokenInputs:
    return TokenInputs(np.zeros((1, 2), np.int32), np.zeros((1, 2), np.int8), np.ones((1, 2), bool))


_ROWS_AT_ONCE = 4_096


@dataclasses.dataclass(frozen=True)
class UsedTokens:
    texts: Texts
    ids: np.ndarray
    """Those that occur, in order. Each one's new number is its place here."""
    numbers: np.ndarray

    @classmethod
    def of(cls, texts: Texts, vocabulary_size: int) -> "UsedTokens":
        is_used, count = np.zeros(vocabulary_size, bool), len(texts.lengths)
        for rows in np.split(np.arange(count), range(_ROWS_AT_ONCE, count, _ROWS_AT_ONCE)):
            inputs = texts.collate(rows, texts.extent(rows))
            is_used[inputs.ids[inputs.mask]] = True
        numbers = np.where(is_used, is_used.cumsum() - 1, 0).astype(np.int32)
        return cls(texts, np.flatnonzero(is_used), numbers)

    @property
    def lengths(self) -> np.ndarray:
        return self.texts.lengths

    def extent(self, rows: np.ndarray) -> Shape:
        return self.texts.extent(rows)

    def collate(self, rows: np.ndarray, shape: Shape) -> TokenInputs:
        inputs = self.texts.collate(rows, shape)
        return inputs._replace(ids=self.numbers[inputs.ids])
