"""Folds for cross-validation, in which the spellings of one text stay together."""

from collections.abc import Sequence

from debias_jax.storage.files import digest
from debias_jax.text import normalize_name


def assign_folds(texts: Sequence[str], num_folds: int) -> list[int]:
    """Each text's fold. Texts that differ only in case or spaces share one.

    The distinct texts are shuffled by their hashes and go to the folds in turn, so none is empty.
    """
    keys = {text: normalize_name(text) for text in sorted(set(texts), key=digest)}
    places = {key: place for place, key in enumerate(dict.fromkeys(keys.values()))}
    return [places[keys[text]] % num_folds for text in texts]
