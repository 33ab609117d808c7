"""The predictions of a run's bias-only models: checked, and cached where they allow it."""

import functools
import inspect
import logging
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from debias_jax.errors import UserError
from debias_jax.parts import BiasModel, Corpus, Task
from debias_jax.ragged import Ragged
from debias_jax.runs.components import Components
from debias_jax.settings import Settings
from debias_jax.shortcuts.strength import warn_of_extremes
from debias_jax.storage import cache
from debias_jax.storage.files import digest_rows

_log = logging.getLogger(__name__)


def predict_biases(components: Components, corpus: Corpus) -> dict[str, list[Ragged]]:
    """For each split, the log-probabilities of each bias-only model."""
    contents = functools.cache(
        lambda: {name: digest_rows(split.examples) for name, split in corpus.splits.items()}
    )
    found = []
    for name, model in components.biases:
        fit = functools.partial(_fit, name, model, components.task, corpus)
        if (key := model.cache_key(corpus)) is None:
            found.append(fit())
        else:
            code = cache.code_digest(Path(inspect.getfile(type(model))), *cache.library_files())
            found.append(_cached([name, key, code, corpus.labels, contents()], fit))
    return {split: [bias[split] for bias in found] for split in corpus.splits}


def drop_constant_biases(
    biases: dict[str, list[Ragged]], settings: Settings, corpus: Corpus
) -> dict[str, list[Ragged]]:
    """Drops the biases of splits on which they are constant, as without the shortcut's column."""

    def is_present(name: str) -> bool:
        if not (settings.shortcuts and corpus.labels):
            return True
        tables = (bias.pad(len(corpus.labels)) for bias in biases[name])
        is_cut_from_train = name not in settings.evaluation_sources
        return is_cut_from_train or any((table != table[0]).any() for table in tables)

    return {name: found if is_present(name) else [] for name, found in biases.items()}


def warn_of_extreme_biases(components: Components, corpus: Corpus, biases: list[Ragged]) -> None:
    """Warns of a classifier's shortcut that says nothing of its training rows, or everything."""
    specs = [shortcut.spec for shortcut in components.shortcuts]
    classes = components.task.classes(corpus.train)
    for (name, _), bias in zip(components.biases, biases, strict=True):
        if name in specs and classes is not None:
            warn_of_extremes(name, bias.to_matrix(), classes)


def _cached(content: object, fit: Callable[[], dict[str, Ragged]]) -> dict[str, Ragged]:
    def compute() -> cache.Arrays:
        arrays: cache.Arrays = {}
        for split, rows in fit().items():
            arrays |= {f"values of {split}": rows.flatten(), f"lengths of {split}": rows.lengths}
        return arrays

    arrays = cache.cached("bias", content, compute)
    splits = (key.removeprefix("values of ") for key in arrays if key.startswith("values"))
    return {
        s: Ragged.from_lengths(arrays[f"values of {s}"], arrays[f"lengths of {s}"]) for s in splits
    }


def _fit(name: str, model: BiasModel, task: Task, corpus: Corpus) -> dict[str, Ragged]:
    _log.info("Fitting the bias-only model, %s", name)
    result = model.fit_predict(corpus)
    if not isinstance(result, Mapping) or not result.keys() >= corpus.splits.keys():
        raise UserError(
            f"The bias {name} did not predict every split. Expected a dict with the keys "
            f"{', '.join(corpus.splits)}."
        )
    return {
        key: _checked(result[key], task.bias_shapes(split.examples), f"The bias {name}, on {key},")
        for key, split in corpus.splits.items()
    }


def _checked(log_probs: Any, shapes: list[tuple[int, ...]], subject: str) -> Ragged:
    if isinstance(log_probs, Ragged):
        found = [(length, *log_probs.values.shape[1:]) for length in log_probs.lengths.tolist()]
    else:
        whole = hasattr(log_probs, "shape") or not isinstance(log_probs, Iterable)
        rows = list(map(np.atleast_1d, np.atleast_1d(log_probs) if whole else log_probs))
        found = [row.shape for row in rows]
    if found != shapes:
        row = next((at for at, (a, b) in enumerate(zip(found, shapes, strict=False)) if a != b), 0)
        shape = found[row] if found else ()
        raise UserError(
            f"{subject} gave {len(found):,} rows, of shapes such as {shape}. "
            f"Expected {len(shapes):,} rows of log-probabilities, of shapes such as {shapes[row]}."
        )
    if not isinstance(log_probs, Ragged):
        log_probs = Ragged.from_lengths(np.concatenate(rows), [len(row) for row in rows])
    if not (log_probs.values <= 1e-4).all():
        raise UserError(
            f"{subject} gave NaN or a positive number. Expected log-probabilities: take the "
            "logarithm of probabilities, or the log-softmax of logits."
        )
    return log_probs
