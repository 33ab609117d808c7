"""Hold-outs, samples and folds. They are the same for every seed, so runs meet equal data."""

import collections
import dataclasses
import random
from collections.abc import Collection, Sequence
from typing import Any, TypeVar

import numpy as np

from debias_jax.data.examples import Split, TextExample
from debias_jax.errors import UserError
from debias_jax.storage.files import digest
from debias_jax.text import normalize_name

Item = TypeVar("Item")


def hold_out(split: Split, amount: float, *, exact: bool = False) -> tuple[Split, Split]:
    """The rest, and about this count or share. A larger amount holds out the same rows and more.

    Examples of one passage or premise stay together, whatever its case and spaces.

    Args:
        exact: Goes by the texts as they are written, and does not promise that amounts nest.
    """
    count = amount if amount >= 1 else amount * len(split.examples)
    spell = (lambda text: text) if exact else normalize_name
    contexts = [spell(example.context) for example in split.examples]
    sizes = collections.Counter(contexts)
    # A first text that very many rows share is a topic, and no reason to keep them together.
    largest = max(count // 10 if exact else len(contexts) // 100, 50)
    groups: dict[Any, list[int]] = collections.defaultdict(list)
    for row, (example, context) in enumerate(zip(split.examples, contexts, strict=True)):
        groups[context if sizes[context] <= largest else tuple(map(spell, example.texts))].append(
            row
        )
    members = list(groups.values())
    held: set[int] = set()
    for group in np.random.default_rng(0).permutation(len(members)):
        if len(held) < count:
            held.update(members[group])
    if isinstance(split.examples[0], TextExample):  # The model must be trained on every class.
        trained = {e.label for row, e in enumerate(split.examples) if row not in held}
        held = {row for row in held if split.examples[row].label in trained}
    if not held or 2 * len(held) > len(split.examples):
        raise UserError(
            f"{split.source}: {len(held):,} of its {len(split.examples):,} examples would be held "
            "out. Add more distinct rows, or lower train.holdout."
        )
    rest = [example for row, example in enumerate(split.examples) if row not in held]
    kept_back = [split.examples[row] for row in sorted(held)]
    return dataclasses.replace(split, examples=rest), dataclasses.replace(split, examples=kept_back)


def sample(split: Split, limit: int | None, classes: Collection[str] | None = None) -> Split:
    """At most `limit` random examples, with one of each class, or of each of `classes`."""
    if limit is None or limit >= len(split.examples):
        return split
    order = np.random.default_rng(0).permutation(len(split.examples)).tolist()
    if isinstance(split.examples[0], TextExample):
        firsts = {split.examples[row].label: row for row in reversed(order)}
        needed = {row for label, row in firsts.items() if classes is None or label in classes}
        if len(needed) > limit:
            raise UserError(
                f"train.max_examples={limit} is fewer than the {len(needed)} classes. Raise it."
            )
        order.sort(key=lambda row: row not in needed)
    return dataclasses.replace(split, examples=[split.examples[r] for r in sorted(order[:limit])])


def some_of(items: Sequence[Item], most: int) -> list[Item]:
    """At most so many, in their order, and the same ones every time."""
    chosen = random.Random(0).sample(range(len(items)), min(most, len(items)))
    return [items[at] for at in sorted(chosen)]


def assign_folds(texts: Sequence[str], num_folds: int) -> list[int]:
    """Each text's fold. Texts that differ only in case or spaces share one.

    The distinct texts are shuffled by their hashes and go to the folds in turn, so none is empty.
    """
    keys = {text: normalize_name(text) for text in sorted(set(texts), key=digest)}
    places = {key: place for place, key in enumerate(dict.fromkeys(keys.values()))}
    return [places[keys[text]] % num_folds for text in texts]
