"""The splits that an experiment trains and is scored on."""

import logging
from pathlib import Path

from debias_jax.data import leaks, sampling, sources
from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import Split
from debias_jax.runs.recipe import Components
from debias_jax.settings import HOLDOUT, Settings
from debias_jax.storage.files import digest, digest_rows

_log = logging.getLogger(__name__)


def read_corpus(
    settings: Settings,
    recipe: Components,
    data_dir: Path | None,
    labels: tuple[str, ...] | None = None,
) -> Corpus:
    """`labels` are those of a run that has begun, which keeps them."""
    sources.fetch_missing(settings.sources, data_dir)
    if labels is not None:
        recipe = recipe.with_labels(labels, recipe.task.num_text_fields)
    scored = _read_scored(settings, recipe, data_dir)
    kept, held = {}, {}
    for domain, source in settings.training_sources.items():
        split = _read(recipe, "train", source, data_dir)
        recipe.task.make_trainable(split)
        if len(settings.training_sources) > 1 or recipe.variant.drops_scored_contexts:
            _drop_scored_contexts(split, scored)
        if settings.train.holdout:
            split, held[domain] = sampling.hold_out(split, settings.train.holdout)
        kept[domain] = sampling.sample(split, settings.train.max_examples, labels)
    splits = {"train": _join(kept)}
    if held:
        splits[settings.holdout_name] = _join(held)
    splits |= scored
    if not settings.is_generated:
        leaks.report_shared(
            splits["train"], [item for item in splits.items() if item[0] != "train"]
        )
    labels = recipe.task.name_labels(splits["train"]) if labels is None else labels
    recipe = recipe.with_labels(labels, len(splits["train"].examples[0].texts))
    return Corpus(_finish(splits, recipe), labels, data_dir)


def read_scored_splits(
    settings: Settings, recipe: Components, data_dir: Path | None
) -> dict[str, Split]:
    """The splits of `metrics.json`. The training data is read only if one was cut from it."""
    if settings.train.holdout and settings.holdout_name != HOLDOUT:
        splits = read_corpus(settings, recipe, data_dir, recipe.task.labels).splits
        return {name: split for name, split in splits.items() if name != "train"}
    sources.fetch_missing(settings.evaluation_sources.values(), data_dir)
    return _finish(_read_scored(settings, recipe, data_dir), recipe)


def _read_scored(settings: Settings, recipe: Components, data_dir: Path | None) -> dict[str, Split]:
    named = settings.evaluation_sources.items()
    return {name: _read(recipe, name, source, data_dir) for name, source in named}


def _read(recipe: Components, name: str, source: str, data_dir: Path | None) -> Split:
    split = recipe.read(source, data_dir, name=name)
    recipe.variant.select(split, name, source, data_dir)
    return split


def _drop_scored_contexts(split: Split, scored: dict[str, Split]) -> None:
    seen = {example.context for other in scored.values() for example in other.examples}
    shared = [example.id for example in split.examples if example.context in seen]
    split.drop(shared, "question(s) on a passage of a scored set, dropped from training")


def _join(parts: dict[str, Split]) -> Split:
    """Several data sets as one, with each example's domain as its group and before its id."""
    if len(parts) == 1:
        return next(iter(parts.values()))
    return Split(
        ", ".join(part.source for part in parts.values()),
        [e._replace(id=f"{d}/{e.id}", group=d) for d, part in parts.items() for e in part.examples],
        sha256=digest([part.sha256 for part in parts.values()]),
        parts={domain: part.describe() for domain, part in parts.items()},
    )


def _finish(splits: dict[str, Split], recipe: Components) -> dict[str, Split]:
    for name, split in splits.items():
        split.sha256 = split.sha256 or digest_rows(split.examples)
        recipe.task.align_labels(split)
        recipe.variant.edit(split, name, recipe.task.labels)
        _log.info("%s: %s examples from %s", name, f"{len(split.examples):,}", split.source)
    return splits
