"""Which edits are paired, and what real rows are held to."""

import numpy as np
import pytest

from debias_jax.methods.pairing import Edits, corrected


def two(*chances):
    """Log-probabilities of two classes, from the first's probabilities."""
    return np.log(np.stack([chances, np.subtract(1, chances)], axis=-1))


RUDE = np.array([True, False])


def edits(neutral, is_rude, edited=0.9):
    gold = np.array([[rude, not rude] for rude in is_rude])
    return Edits(two(*np.broadcast_to(edited, len(neutral))), two(*neutral), gold)


def test_a_cue_that_is_signal_is_paired_only_in_sentences_that_are_clear_of_its_class():
    harmless = [0.01] * 30 + [0.3]
    found = edits([*harmless, 0.01, 0.3, 0.99], [False] * 31 + [True] * 3).pairing(RUDE)
    assert found.is_paired.tolist() == [True] * 30 + [False] * 4
    assert found.is_kept.tolist() == [False] * 32 + [True, True]
    assert found.is_tipped.tolist() == [False] * 32 + [True, False]


def test_a_cue_that_is_no_signal_is_paired_everywhere():
    found = edits([0.01, 0.3, 0.3, 0.99], [False, False, True, True]).pairing(RUDE & False)
    assert (found.is_paired.all(), found.is_kept.any()) == (True, False)


@pytest.mark.parametrize(
    ("edited", "rude_with_cue", "expected"), [(0.9, 80, True), (0.9, 32, False), (0.05, 80, False)]
)
def test_a_class_is_signal_if_the_model_and_the_labels_both_say_so(edited, rude_with_cue, expected):
    is_rude = np.r_[np.arange(100) < rude_with_cue, np.arange(100) < 30]
    gold, has_cue = np.stack([is_rude, ~is_rude], axis=1), np.arange(200) < 100
    assert edits([0.1], [False], edited).signal(gold, has_cue).tolist() == [expected, False]


def test_real_rows_keep_their_log_odds_unless_they_are_wrong_or_short_of_a_margin():
    log_odds, margins = np.array([5.0, 0.5, -4, 0.5, -4, -4]), np.array([3, 0, 0, 3, 3, 0])
    gold = np.array([[True, False]] * 5 + [[False, False]])
    held = corrected(two(*1 / (1 + np.exp(-log_odds))), gold, margins[:, None])
    np.testing.assert_allclose(held[:, 0] - held[:, 1], [5, 0.5, 1, 3, 3, -4])
