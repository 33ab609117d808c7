"""The bias-only models that a config can name, and their cached predictions."""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from debias_jax.data import cache
from debias_jax.data.examples import Split
from debias_jax.data.files import digest
from debias_jax.data.ragged import Ragged
from debias_jax.data.word_vectors import WordVectors

_log = logging.getLogger(__name__)


class BiasModel(Protocol):
    def predict(self, examples: Sequence[Any]) -> Ragged: ...


def _fit(
    name: str, examples: Sequence[Any], labels: tuple[str, ...], vectors: WordVectors | None
) -> BiasModel:
    # Imported here because scikit-learn is slow to load, and a warm cache never needs it.
    from debias_jax.bias import first_token, overlap, tfidf

    _log.info("Fitting the bias-only model, %s", name)
    if name == "first_token":
        return first_token.FirstTokenBias.fit(examples, labels)
    if name == "overlap":
        assert vectors is not None
        return overlap.OverlapBias.fit(examples, labels, vectors)
    return tfidf.TfidfBias.fit(examples, filtered=name == "tfidf_filtered")


def bias_log_probs(
    name: str,
    splits: dict[str, Split],
    labels: tuple[str, ...],
    load_vectors: Callable[[], WordVectors],
) -> dict[str, Ragged]:
    """Fits the bias-only model on `train`, unless its predictions for every split are cached."""
    vectors = load_vectors() if name == "overlap" else None
    contents = {key: digest(split.examples) for key, split in splits.items()}
    fitted_on = [name, contents["train"], vectors and cache.fingerprint(vectors.to_arrays())]
    model = functools.cache(lambda: _fit(name, splits["train"].examples, labels, vectors))

    def predict(key: str) -> cache.Arrays:
        log_probs = model().predict(splits[key].examples)
        return {"values": log_probs.flatten(), "lengths": log_probs.lengths}

    predictions = {}
    for key, content in contents.items():
        arrays = cache.cached("bias", [fitted_on, content], functools.partial(predict, key))
        predictions[key] = Ragged.from_lengths(arrays["values"], arrays["lengths"])
    return predictions
