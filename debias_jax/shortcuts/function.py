"""A plain function as a bias-only model."""

import dataclasses
from collections.abc import Callable
from typing import Any

from debias_jax.data.corpus import Corpus


@dataclasses.dataclass(frozen=True)
class FunctionBias:
    fit_predict: Callable[[Corpus], Any]

    def cache_key(self, corpus: Corpus) -> None:
        """No key, since what a function depends on is unknown."""
