"""Which edits are paired, and what real rows are held to."""

import numpy as np
import pytest

from debias_jax.methods.counterfactual import Pairing, corrected


def two(*chances):
    """Log-probabilities of two classes, from the first's probabilities."""
    return np.log(np.stack([chances, np.subtract(1, chances)], axis=-1))


@pytest.mark.parametrize(
    ("edited", "neutral", "is_rude", "fate"),
    [
        (0.9, 0.1, False, "paired"),  # The fear itself.
        (0.9, 0.1, True, "dropped"),  # The label may rest on the cue.
        (0.99, 0.9, True, "kept"),
        (0.2, 0.9, True, "paired"),  # The cue hides the insult.
        (0.9, 0.6, True, "paired"),  # The cue settles a doubtful case.
    ],
)
def test_an_edit_is_paired_if_its_label_stands_without_the_cue(edited, neutral, is_rude, fate):
    found = Pairing.of(two(edited), two(neutral), np.array([[is_rude, not is_rude]]))
    assert (found.is_paired[0], found.is_kept[0]) == (fate == "paired", fate == "kept")


def test_of_several_labels_only_harmless_rows_are_paired_if_there_are_any():
    neutral, edited = two([0.1, 0.1], [0.9, 0.1]), two([0.9, 0.9], [0.9, 0.9])
    gold = np.exp(neutral) > 0.5
    assert Pairing.of(edited, neutral, gold).is_paired.tolist() == [True, False]
    assert Pairing.of(edited[1:], neutral[1:], gold[1:]).is_paired.tolist() == [True]


def test_real_rows_keep_their_log_odds_unless_they_are_wrong_or_short_of_a_margin():
    log_odds, margins = np.array([5.0, 0.5, -4, 0.5, -4, -4]), np.array([3, 0, 0, 3, 3, 0])
    gold = np.array([[True, False]] * 5 + [[False, False]])
    held = corrected(two(*1 / (1 + np.exp(-log_odds))), gold, margins[:, None])
    np.testing.assert_allclose(held[:, 0] - held[:, 1], [5, 0.5, 1, 3, 3, -4])
