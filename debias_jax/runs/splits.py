"""The one function that makes a run's splits, and what a finished model has seen of them.

From the training data, `dev` is cut first and only ever scored. `holdout` is cut from the rest, and
makes every choice. A larger hold-out contains a smaller one, so a stage never trains on its run's.
"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from debias_jax.data import sampling, sources
from debias_jax.data.catalogue import CATALOGUE
from debias_jax.data.corpus import Corpus
from debias_jax.data.examples import Split
from debias_jax.data.labels import in_models_words
from debias_jax.data.loading import read_labelled_text, read_split
from debias_jax.data.seen_rows import SeenRows
from debias_jax.errors import UserError
from debias_jax.progress import silenced
from debias_jax.runs.components import Components
from debias_jax.runs.resume import relocated
from debias_jax.settings import HOLDOUT, Settings
from debias_jax.storage.files import digest, digest_rows, expanded

if TYPE_CHECKING:
    from debias_jax.runs.trained import TrainedModel

_log = logging.getLogger(__name__)


def read_corpus(
    settings: Settings,
    components: Components,
    data_dir: Path | None,
    labels: tuple[str, ...] | None = None,
) -> Corpus:
    """All of a run's splits. `labels` are those of a run that has begun, which keeps them."""
    sources.fetch_missing(settings.sources, data_dir)
    if labels is None:
        labels = components.architecture.kept_labels(data_dir)
    if labels is not None:
        components = components.with_labels(labels, components.task.num_text_fields)
    scored = _read_scored(settings, components, data_dir)
    parts: dict[str, dict[str, Split]] = {}
    for domain, source in settings.training_sources.items():
        split = _read(settings, components, "train", source, data_dir)
        components.task.make_trainable(split)
        if len(settings.training_sources) > 1 or components.variant.drops_scored_contexts:
            _drop_scored_contexts(split, scored)
        for name, part in _cut(split, settings, labels).items():
            parts.setdefault(name, {})[domain] = part
    splits = {name: _join(by_domain) for name, by_domain in parts.items()} | scored
    if not settings.is_generated:
        splits = _without_seen_rows(splits, settings)
    labels = components.task.name_labels(splits["train"]) if labels is None else labels
    components = components.with_labels(labels, len(splits["train"].examples[0].texts))
    return Corpus(_finish(splits, components), labels, data_dir)


def read_scored_splits(
    settings: Settings, components: Components, data_dir: Path | None, seen: SeenRows | None = None
) -> dict[str, Split]:
    """The splits of `metrics.json`. The training data is read only if one was cut from it."""
    if settings.train.dev or (settings.train.holdout and settings.holdout_name != HOLDOUT):
        splits = read_corpus(settings, components, data_dir, components.task.labels).splits
        return {name: split for name, split in splits.items() if name not in ("train", HOLDOUT)}
    sources.fetch_missing(settings.evaluation_sources.values(), data_dir)
    splits = _read_scored(settings, components, data_dir)
    if seen is not None and not settings.is_generated:
        for name, split in splits.items():
            splits[name] = (
                split if _chooses(name, settings) else _scorable(split, name, seen, settings)
            )
    return _finish(splits, components)


def seen_rows(corpus: Corpus, settings: Settings) -> SeenRows:
    """The rows that a run trains on or chooses by."""
    names = [name for name in corpus.splits if name == "train" or _chooses(name, settings)]
    examples = (example for name in names for example in corpus.splits[name].examples)
    return SeenRows.of(examples) | _seen_by_encoder(settings)


def seen_by(model: "TrainedModel", data_dir: Path | None) -> SeenRows | None:
    """Those that a stored model keeps, or else those of its training files, if they are at hand."""
    if model.folder is None or model.record is None:
        return None
    if (kept := SeenRows.load(model.folder / "assets")) is not None:
        return kept
    settings = relocated(model.settings, model.folder)
    try:
        if any(sources.is_missing(source, data_dir) for source in settings.sources):
            raise UserError("Its training data is not at hand.")
        with silenced():
            corpus = read_corpus(settings, model.components, data_dir, model.task.labels)
    except UserError as error:
        _log.warning("The rows that %s was trained on cannot be left out. %s", model.folder, error)
        return None
    recorded = model.record.get("inputs", {}).get("train", {}).get("sha256")
    train = corpus.splits["train"]
    if recorded == train.sha256:
        return seen_rows(corpus, settings)
    # A file that may have changed would be cut elsewhere, so none of its rows can be trusted.
    with silenced():
        whole = settings.with_keys({"train.holdout": 0, "train.dev": 0, "train.max_examples": None})
        every = read_corpus(whole, model.components, data_dir, model.task.labels).train
    return seen_rows(corpus, settings) | SeenRows.of(every)


def _seen_by_encoder(settings: Settings) -> SeenRows:
    """An encoder that is one of this library's exports has seen rows already."""
    return SeenRows.load(expanded(settings.transformer.encoder) / "assets") or SeenRows.of(())


def _chooses(name: str, settings: Settings) -> bool:
    return name == HOLDOUT or (settings.makes_choices and name == settings.choosing_split)


def _cut(split: Split, settings: Settings, labels: tuple[str, ...] | None) -> dict[str, Split]:
    """The training rows, and then the rows that are held out of them."""
    train, held = settings.train, {}
    exact = train.split_by == "exact_text"
    if train.dev:
        split, held["dev"] = sampling.hold_out(split, train.dev, exact=exact)
    if train.holdout:
        split, held[settings.holdout_name] = sampling.hold_out(split, train.holdout, exact=exact)
    return {"train": sampling.sample(split, train.max_examples, labels), **held}


def _without_seen_rows(splits: dict[str, Split], settings: Settings) -> dict[str, Split]:
    """The rows that choose are not trained on, and those that are scored do neither."""
    splits, seen = dict(splits), SeenRows.of(splits["train"].examples)
    by_encoder = _seen_by_encoder(settings)
    for name in sorted(splits.keys() - {"train"}, key=lambda n: (not _chooses(n, settings), n)):
        # A model that is mended on its own training file has seen whatever is held out of that.
        earlier = seen if name == HOLDOUT else seen | by_encoder
        splits[name] = _scorable(splits[name], name, earlier, settings)
        if _chooses(name, settings):
            seen |= SeenRows.of(splits[name].examples)
    return splits


def _scorable(split: Split, name: str, seen: SeenRows, settings: Settings) -> Split:
    """A published set is scored whole, as its benchmark is. A user's loses its seen rows."""
    is_published = sources.parse(settings.data.get(name) or "").whole in CATALOGUE
    if is_published or settings.train.split_by == "exact_text":
        return seen.counted_in(split)
    if not (rest := seen.without(split)).examples:
        raise UserError(f"{split.source}: all of its rows are in the training data. Give others.")
    return rest


def _read_scored(
    settings: Settings, components: Components, data_dir: Path | None
) -> dict[str, Split]:
    named = settings.evaluation_sources.items()
    return {name: _read(settings, components, name, source, data_dir) for name, source in named}


def _read(
    settings: Settings, components: Components, name: str, source: str, data_dir: Path | None
) -> Split:
    if pairs := settings.table.label_map:
        split = read_split(
            read_labelled_text, source, data_dir, name=name, columns=components.columns
        )
        split = in_models_words(split, pairs, several=components.task.is_multi_label)
    else:
        split = components.read(source, data_dir, name=name)
    components.variant.select(split, name, source, data_dir)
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


def _finish(splits: dict[str, Split], components: Components) -> dict[str, Split]:
    for name, split in splits.items():
        split.sha256 = split.sha256 or digest_rows(split.examples)
        components.task.align_labels(split)
        components.variant.edit(split, name, components.task.labels)
        _log.info("%s: %s examples from %s", name, f"{len(split.examples):,}", split.source)
    return splits
