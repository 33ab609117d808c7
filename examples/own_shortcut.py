"""A kind of shortcut of your own: the name that follows a phrase, such as a review's shop.

python examples/make_reviews.py
debias-jax audit --train=reviews.csv --text=review --label=rating --workdir=audit \
    --shortcut="examples/own_shortcut.py:NameAfter:Bought at"

`fit` and `bias` take the same spec.
"""

import re

from debias_jax.shortcuts import Shortcut


class NameAfter(Shortcut):
    """The word after the spec's argument. Its bias and its stress set follow from `find`."""

    required_argument = "PHRASE"

    def find(self, text: str) -> list[tuple[int, int]]:
        return [name.span(1) for name in re.finditer(rf"{re.escape(self.argument)} (\w+)", text)]
