"""Re-splits visual questions so that each question type's usual answers change.

Agrawal et al. (2018) built VQA-CP by sending whole groups of one type and one answer to one side.
Here the images are divided first, so no test image is seen in training, and each side keeps a
little of the other's answers, so that a type alone never settles the answer.
"""

import collections
import random
from collections.abc import Sequence

from debias_jax.data.examples import VisualExample
from debias_jax.storage.files import hash_to_unit_interval

_IMAGE_SHARES = {"train": 0.65, "dev": 0.1, "ood": 0.25}
KEEP = 0.1


def resplit(
    examples: Sequence[VisualExample], *, seed: int = 0, keep: float = KEEP
) -> dict[str, list[VisualExample]]:
    """`train` and `dev` favour one half of each type's answers, and `ood` the other half.

    Args:
        keep: The share of the questions with an answer that is not favoured which a split keeps.
    """
    counts: dict[str | None, collections.Counter[str]] = collections.defaultdict(
        collections.Counter
    )
    for example in examples:
        counts[example.question_type][example.answer] += 1
    usual_in_training: set[tuple[str | None, str]] = set()
    for kind, answers in counts.items():
        # Down the ranks by turns, so that both halves have frequent and rare answers.
        ranked = sorted(answers, key=lambda answer: (-answers[answer], answer))
        first = random.Random(f"{seed} {kind}").randrange(2) if len(ranked) > 1 else 0
        usual_in_training.update((kind, answer) for answer in ranked[first::2])

    splits: dict[str, list[VisualExample]] = {name: [] for name in _IMAGE_SHARES}
    for example in examples:
        name = _side(hash_to_unit_interval(f"{seed} image {example.image}"))
        favoured = ((example.question_type, example.answer) in usual_in_training) != (name == "ood")
        if favoured or hash_to_unit_interval(f"{seed} question {example.id}") < keep:
            splits[name].append(example)
    return splits


def _side(place: float) -> str:
    for name, share in _IMAGE_SHARES.items():
        if (place := place - share) < 0:
            return name
    return "ood"
