"""Warns of a predictor that gives nearly every example the same answer."""

import collections
import logging
from collections.abc import Hashable, Sequence

_log = logging.getLogger(__name__)

_NEARLY_ALL = 0.95


def warn_of_constant(answers: Sequence[str | None], gold: Sequence[Hashable]) -> None:
    """None stands for a missing answer. If the gold answers are all alike, it says nothing."""
    given = collections.Counter(answer for answer in answers if answer is not None)
    for answer, count in given.most_common(1):
        if count >= _NEARLY_ALL * len(answers) and len(set(gold)) > 1:
            _log.warning(
                "The model answers %.80s for %.1f%% of these %s examples, so its score there says "
                "little more than how common that answer is.",
                answer.strip() or "nothing",
                100 * count / len(answers),
                f"{len(answers):,}",
            )
