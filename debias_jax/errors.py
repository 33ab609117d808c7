"""The ways in which a command ends early, with no traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Bad input. The message names the place, the cause and the remedy, and needs no traceback."""


class Stopped(KeyboardInterrupt):
    """Training stopped for a signal. The main model's state is saved, and a helper's is not."""

    def __init__(self, signal: int, *, saved: bool) -> None:
        self.signal, self.saved = signal, saved


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """The remedy for a misspelt name: the nearest choice, or else all of them."""
    choices = list(choices)
    lowered = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(wrong.lower(), lowered, n=1, cutoff=0.7)
    return (
        f"Did you mean {lowered[nearest[0]]}?" if nearest else f"Choose from: {', '.join(choices)}."
    )
