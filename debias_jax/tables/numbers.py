"""Numbers as people write them in a table: `1,234.50`, `1.234,50`, `$12`, `12 €` and `40%`."""

import math
import re
from collections.abc import Sequence

import numpy as np

from debias_jax.text import normalize_name

_BLANKS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-"}
_BLANKS |= {"#ref!", "#value!", "#name?", "#div/0!", "#num!", "#null!"}
_CURRENCY = re.compile(
    r"[a-z]{0,2}\$|[¢£¥\u20a0-\u20c0฿元円]"
    r"|(?<![a-z])(?:usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|pln|kr\.?|zł|kč)(?![a-z])"
)
_LONGEST = 64


def _notation(point: str, separators: str) -> re.Pattern[str]:
    # India groups by hundreds above the first thousand.
    grouped = rf"[1-9]\d{{0,2}}(?:[{separators}]\d{{2,3}})*[{separators}]\d{{3}}"
    return re.compile(
        rf"(?P<sign>[+-]?) *(?=[{point}]?\d)(?P<whole>{grouped}|\d*)"
        rf"(?:[{point}](?P<decimals>\d*))?(?P<exponent>e[+-]?\d+)? *(?P<percent>%?)"
    )


_NOTATIONS = _notation(".", ", '\u2019"), _notation(",", ". '\u2019")


def to_numbers(cells: Sequence[str]) -> np.ndarray | None:
    """A column's numbers, with NaN for its blanks, or None if it is no column of numbers.

    The whole column has one decimal mark. Where either would do, as in `1,234`, it is the point.
    `40%` is 0.4, and `NA`, `null` or a spreadsheet's error is a blank.
    """
    filled = {cell: text for cell in set(cells) if (text := normalize_name(cell)) not in _BLANKS}
    for notation in _NOTATIONS if filled else ():
        numbers = {}
        for cell, text in filled.items():
            if (number := _parse(text, notation)) is None:
                break
            numbers[cell] = number
        else:
            return np.array([numbers.get(cell, np.nan) for cell in cells])
    return None


def _parse(text: str, notation: re.Pattern[str]) -> float | None:
    if len(text) > _LONGEST:
        return None
    text = _CURRENCY.sub("", text, count=1).replace("\u2212", "-").strip()
    if text.startswith("(") and text.endswith(")"):  # An accountant's minus.
        text = f"-{text[1:-1]}"
    if not (parts := notation.fullmatch(text)):
        return None
    whole = re.sub(r"\D", "", parts["whole"])
    number = float(f"{parts['sign']}{whole}.{parts['decimals'] or 0}{parts['exponent'] or ''}")
    if not math.isfinite(number):
        return None
    return number / 100 if parts["percent"] else number
