"""The synthetic biases of Clark et al. (2019), section 5.1: digits planted in the hypothesis."""

import hashlib
import json
import struct
from collections.abc import Sequence

from debias_jax.data.examples import TextExample
from debias_jax.errors import UserError

_AGREEMENT = {"indicator": 0.8, "excluder": 0.03, "dependent": 0.9}
"""How often the first token names the example's own label."""
_RELIABLE_SHARE = 0.8


def plant(
    examples: Sequence[TextExample],
    variant: str,
    labels: Sequence[str],
    *,
    seed: int,
    shifted: bool,
) -> list[TextExample]:
    """Puts a class's digit before each hypothesis. If `shifted` or `unbiased`, it is random.

    `dependent` also appends 0, or for a fifth of the examples 1, and then the digit is random.
    An example's tokens depend on its text, its label and the seed alone.
    """
    # The paper's numbering: entailment, contradiction, neutral.
    classes = sorted(labels, key=lambda label: (label != "entailment", label))
    planted = []
    for example in examples:
        if example.label not in classes:
            raise UserError(
                f"Row {example.id} has the label {example.label}, so it can get no planted token. "
                f"With a variant, every split must use the labels {', '.join(labels)}."
            )
        gold = classes.index(example.label)
        reliability, agreement, choice = _uniforms(example, seed)
        unreliable = variant == "dependent" and reliability >= _RELIABLE_SHARE
        if shifted or unreliable or variant == "unbiased":
            token = int(choice * len(classes))
        elif agreement < _AGREEMENT[variant]:
            token = gold
        else:
            token = (gold + 1 + int(choice * (len(classes) - 1))) % len(classes)
        hypothesis = f"{token} {example.texts[-1]}"
        group = example.group
        if variant == "dependent":
            hypothesis += f" {unreliable:d}"
            group = f"indicator_{unreliable:d}"
        planted.append(example._replace(texts=(*example.texts[:-1], hypothesis), group=group))
    return planted


def _uniforms(example: TextExample, seed: int) -> list[float]:
    digest = hashlib.blake2b(json.dumps([seed, example.texts]).encode(), digest_size=12).digest()
    return [bits / 2**32 for bits in struct.unpack("<3I", digest)]
