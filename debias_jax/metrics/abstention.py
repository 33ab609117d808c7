"""Where a reader gave no answer, and how it would score with another threshold for that."""

from typing import NamedTuple

import numpy as np

from debias_jax.metrics.problems import NEARLY_ALL


class Abstention(NamedTuple):
    """Each array has a value for each question."""

    is_unanswerable: np.ndarray
    abstains: np.ndarray
    doubts: np.ndarray | None = None
    """The log-odds of no answer, if they are known."""
    scores_if_answered: np.ndarray | None = None

    @property
    def is_constant(self) -> bool:
        """Whether it abstains on nearly all the questions that have an answer."""
        on_answerable = self.abstains[~self.is_unanswerable]
        return bool(len(on_answerable) and on_answerable.mean() >= NEARLY_ALL)

    @property
    def parts(self) -> dict[str, np.ndarray]:
        """The rows of each kind of question, if there are both."""
        kinds = {"answerable": ~self.is_unanswerable, "unanswerable": self.is_unanswerable}
        rows = {name: np.flatnonzero(is_of_kind) for name, is_of_kind in kinds.items()}
        return rows if all(map(len, rows.values())) else {}

    def at_rate_of(self, other: "Abstention") -> np.ndarray | None:
        """Its scores if it abstained as often as the other reader, where that can be known."""
        if self.doubts is None or self.scores_if_answered is None:
            return None
        silent = np.argsort(-self.doubts, kind="stable")[: other.abstains.sum()]
        scores = self.scores_if_answered.astype(float)
        scores[silent] = self.is_unanswerable[silent]
        return scores
