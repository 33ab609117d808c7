"""The error for mistakes that the user can mend."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Bad input. The message names the place, the cause and the remedy, and needs no traceback."""


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """The remedy for a misspelt name: the nearest choice, or else all of them."""
    choices = list(choices)
    nearest = difflib.get_close_matches(wrong, choices, n=1, cutoff=0.7)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(choices)}."
