"""Later rounds of edits, which put a model's most feared cues where it is most easily moved.

Most edits of a first round change no answer, and so teach little.
"""

import collections
import itertools
import random
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from debias_jax.data.shortcut import Pair
from debias_jax.methods.pairing import Edits, Pairing
from debias_jax.parts.method import Teacher, Workshop

_HARDER_ROUND, _DOUBTFUL_ROUND = 0.4, 0.6
"""Their sizes, as shares of the first's."""
_OF_CUES, _OF_SENTENCES = (0.4, 3), (0.6, 2)
"""The share of each ranking that is drawn from, and the power that skews a draw to its top."""
_DRAWS_OF_AN_EDIT = 4


class Study(NamedTuple):
    """All rounds of edits, what a teacher makes of them, and what is to become of each."""

    pairs: list[Pair]
    scored: Edits
    is_signal: np.ndarray
    pairing: Pairing

    @classmethod
    def of(
        cls,
        pairs: Sequence[Pair],
        workshop: Workshop,
        teacher: Teacher,
        real_gold: np.ndarray,
        has_cue: np.ndarray,
        in_doubt: Callable[[int], list[Pair]] = lambda count: [],
    ) -> "Study":
        """From the first round, and from the gold and the cues of the real training rows.

        Args:
            in_doubt: Makes edits of doubtful fragments. Their labels cannot be trusted, so they
                are used only if the cues are signal for no class.
        """
        scored = Edits.of(pairs, workshop, teacher)
        is_signal = scored.signal(real_gold, has_cue)
        study = cls(list(pairs), scored, is_signal, scored.pairing(is_signal))
        if not is_signal.any():
            doubtful = in_doubt(int(_DOUBTFUL_ROUND * len(pairs)))
            study = study._with_paired(doubtful, workshop, teacher)
        is_clear = study.pairing.is_paired & ~study.pairing.is_in_doubt
        more = harder(study.pairs, study.scored, is_clear, int(_HARDER_ROUND * len(pairs)))
        return study._with_paired(more, workshop, teacher)

    def _with_paired(self, more: list[Pair], workshop: Workshop, teacher: Teacher) -> "Study":
        if not more:
            return self
        both = zip(self.scored, Edits.of(more, workshop, teacher), strict=True)
        fates = zip(self.pairing, (True, False, False), strict=True)
        pairing = Pairing(*(np.r_[old, [new] * len(more)] for old, new in fates))
        return Study(self.pairs + more, Edits(*map(np.concatenate, both)), self.is_signal, pairing)


def harder(pairs: Sequence[Pair], scored: Edits, is_clear: np.ndarray, count: int) -> list[Pair]:
    """At most so many new edits, of the sentences that no cue should move.

    An edit's log-odds against its twin's answer are taken as the sum of two parts, one from its cue
    and one from its sentence. Cues and sentences are ranked by their parts.
    """
    is_usable = is_clear & np.array([pair.with_cue is not None for pair in pairs])
    if not (usable := list(itertools.compress(pairs, is_usable))):
        return []
    edited, neutral = (_odds_against(scores, scored.neutral)[is_usable] for scores in scored[:2])
    cues = _ranked([pair.cue for pair in usable], np.abs(edited - neutral))
    rest = edited - [cues[pair.cue] for pair in usable]
    sentences = _ranked([pair.neutral.texts for pair in usable], rest)
    editors = {pair.neutral.texts: pair.with_cue for pair in usable if pair.with_cue}

    draw, taken = random.Random(0), {pair.edited.texts for pair in pairs}
    made: list[Pair] = []
    rankings = (list(sentences), *_OF_SENTENCES), (list(cues), *_OF_CUES)
    for _ in range(_DRAWS_OF_AN_EDIT * count):
        if len(made) == count:
            break
        sentence, cue = (r[int(share * len(r) * draw.random() ** p)] for r, share, p in rankings)
        if (pair := editors[sentence](cue)).edited.texts not in taken:
            taken.add(pair.edited.texts)
            made.append(pair)
    return made


def _odds_against(log_probs: np.ndarray, twins: np.ndarray) -> np.ndarray:
    """The log-odds against the twin's answer. Of several labels, those of the most doubtful."""
    answers = np.eye(twins.shape[-1], dtype=bool)[twins.argmax(axis=-1)]
    against, kept = (
        scipy.special.logsumexp(np.where(side, log_probs, -np.inf), axis=-1)
        for side in (~answers, answers)
    )
    return (against - kept).reshape(len(twins), -1).max(axis=1)


def _ranked(keys: Sequence[Hashable], values: np.ndarray) -> dict[Hashable, float]:
    """Each key's mean value, the greatest first."""
    groups = collections.defaultdict(list)
    for key, value in zip(keys, values.tolist(), strict=True):
        groups[key].append(value)
    means = {key: float(np.mean(group)) for key, group in groups.items()}
    return dict(sorted(means.items(), key=lambda item: -item[1]))
