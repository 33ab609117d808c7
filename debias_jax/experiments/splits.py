"""The splits that an experiment trains and is scored on."""

import collections
import dataclasses
import logging
from collections.abc import Collection
from pathlib import Path

import numpy as np

from debias_jax.data import planted, sources
from debias_jax.data.examples import Split, list_some
from debias_jax.data.loading import read_split
from debias_jax.errors import UserError
from debias_jax.experiments.settings import Settings

_log = logging.getLogger(__name__)

HOLDOUT = "holdout"
"""The part of the training data that is kept back for choosing settings."""


def read_splits(
    settings: Settings, data_dir: Path | None, names: Collection[str], labels: tuple[str, ...] = ()
) -> dict[str, Split]:
    """Reads the named splits. `labels` are the run's class names, if `train` is not among them."""
    wanted = {name: settings.sources[name] for name in names}
    sources.fetch_missing(wanted.values(), data_dir)
    splits = {
        name: read_split(settings.task, source, data_dir, name=name)
        for name, source in wanted.items()
    }
    if "train" in splits:
        train = _trainable(splits["train"], settings)
        if settings.train.holdout:
            train, splits[HOLDOUT] = hold_out(train, settings.train.holdout)
        splits["train"] = _capped(train, settings.train.max_examples)
        labels = label_names(splits["train"], settings)
    if settings.variant is not None:
        for name, split in splits.items():
            variant = settings.variant
            split.examples = planted.plant(
                split.examples, variant, labels, seed=settings.seed, shifted=name == "ood"
            )
    for name, split in splits.items():
        _log.info("%s: %s examples from %s", name, f"{len(split.examples):,}", split.source)
    return splits


def label_names(train: Split, settings: Settings) -> tuple[str, ...]:
    """The classes in the order of the logits. They are matched by name everywhere else."""
    if settings.task == "spans":
        return ()
    labels = tuple(sorted({example.label for example in train.examples}))
    if len(labels) < 2:
        raise UserError(f"{train.source}: every row has the label {labels[0]}. Add another class.")
    return labels


def _trainable(split: Split, settings: Settings) -> Split:
    examples = split.examples
    if settings.task == "spans":
        if lost := [example.id for example in examples if not example.spans]:
            what = "question(s) with no placed answer, dropped from training"
            split.remarks[what] = lost
            _log.warning("%s: %d %s (%s)", split.source, len(lost), what, list_some(lost))
        examples = [example for example in examples if example.spans]
        if not examples:
            raise UserError(f"{split.source}: no answer is at its answer_start. Mend the offsets.")
    return dataclasses.replace(split, examples=examples)


def hold_out(split: Split, count: int) -> tuple[Split, Split]:
    """The rest, and about `count` examples. Those that share a passage or premise stay together."""
    groups = collections.defaultdict(list)
    for row, example in enumerate(split.examples):
        groups[getattr(example, "passage", example.texts[0])].append(row)
    members = list(groups.values())
    held: set[int] = set()
    for group in np.random.default_rng(0).permutation(len(members)):
        if len(held) < count:
            held.update(members[group])
    if 2 * len(held) > len(split.examples):
        raise UserError(
            f"{split.source}: {len(held):,} of its {len(split.examples):,} examples would be held "
            "out. Lower train.holdout to less than half."
        )
    rest = [example for row, example in enumerate(split.examples) if row not in held]
    kept_back = [split.examples[row] for row in sorted(held)]
    return dataclasses.replace(split, examples=rest), dataclasses.replace(split, examples=kept_back)


def _capped(split: Split, limit: int | None) -> Split:
    examples = split.examples
    if limit is not None and limit < len(examples):
        # The same sample for every seed, so that seeds and methods are compared on equal data.
        kept = np.sort(np.random.default_rng(0).permutation(len(examples))[:limit])
        examples = [examples[row] for row in kept]
    return dataclasses.replace(split, examples=examples)
