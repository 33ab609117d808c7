"""Which edits are paired, and what real rows are held to."""

import functools

import numpy as np
import pytest
from scipy import special

from debias_jax.data.examples import TextExample
from debias_jax.data.shortcut import Pair
from debias_jax.methods.counterfactual import _of_edits
from debias_jax.methods.hard_edits import Study, harder
from debias_jax.methods.pairing import Edits, corrected


def two(*chances):
    """Log-probabilities of two classes, from the first's probabilities."""
    return np.log(np.stack([chances, np.subtract(1, chances)], axis=-1))


RUDE = np.array([True, False])


def edits(neutral, is_rude, edited=0.9):
    gold = np.array([[rude, not rude] for rude in is_rude])
    return Edits(two(*np.broadcast_to(edited, len(neutral))), two(*neutral), gold)


def test_a_cue_that_is_signal_is_paired_in_harmless_sentences_and_may_tip_hostile_ones():
    harmless, rude = [0.01] * 30 + [0.3, 0.6], [0.01, 0.05, 0.3, 0.99]
    found = edits([*harmless, *rude], [False] * 32 + [True] * 4).pairing(RUDE)
    assert np.flatnonzero(found.is_paired).tolist() == list(range(31))
    assert np.flatnonzero(found.is_kept).tolist() == [34, 35]
    assert np.flatnonzero(found.is_in_doubt).tolist() == [30, 31, 33, 34]


def test_a_kept_edit_upholds_its_twins_likeliest_label_and_those_that_the_teacher_gives():
    labels = np.array([[True, False]] * 3)
    scored = Edits(two(0.2, 0.2, 0.8)[None], two(0.3, 0.1, 0.1)[None], labels[None])
    assert scored.upheld(labels)[0, :, 0].tolist() == [True, False, True]


def test_the_second_round_puts_the_worst_cues_into_the_most_sensitive_paired_sentences():
    def pair(sentence, cue):
        edited, neutral = (TextExample("", (f"{sentence} {word}",)) for word in (cue, "plain"))
        return Pair(edited, neutral, cue, functools.partial(pair, sentence))

    # A sentence's number and a cue's are their parts in the log-odds, and every other is edited.
    grid = np.array([(s, c) for s in range(40) for c in range(20) if (s + c) % 2])
    pairs = [pair(*numbers) for numbers in grid.tolist()]
    neutral, edited = (two(*special.expit(grid @ [0.1, part] - 8)) for part in (0, 0.3))
    made = harder(pairs, Edits(edited, neutral, np.zeros(edited.shape, bool)), grid[:, 0] < 30, 20)
    sentences, cues = np.array([p.edited.texts[0].split() for p in made], int).T
    assert len({p.edited.texts for p in [*pairs, *made]}) == len(pairs) + 20
    assert (sentences.max(), cues.max()) == (29, 19)
    assert min(sentences.min(), cues.min()) >= 12


def test_a_cue_that_is_no_signal_is_paired_everywhere():
    found = edits([0.01, 0.3, 0.3, 0.99], [False, False, True, True]).pairing(RUDE & False)
    assert (found.is_paired.all(), found.is_kept.any()) == (True, False)


@pytest.mark.parametrize(
    ("edited", "rude_with_cue", "expected"), [(0.9, 80, True), (0.9, 46, False), (0.05, 80, False)]
)
def test_a_class_is_signal_if_the_model_and_the_labels_both_say_so(edited, rude_with_cue, expected):
    is_rude = np.r_[np.arange(100) < rude_with_cue, np.arange(100) < 30]
    gold, has_cue = np.stack([is_rude, ~is_rude], axis=1), np.arange(200) < 100
    assert edits([0.1], [False], edited).signal(gold, has_cue).tolist() == [expected, False]


def test_cues_that_pull_both_ways_are_signal_for_neither():
    is_rude = np.r_[np.arange(100) < 80, np.arange(100) < 30]
    gold, has_cue = np.stack([is_rude, ~is_rude], axis=1), np.arange(200) < 100
    assert not edits([0.5] * 3, [False] * 3, [0.9, 0.8, 0.1]).signal(gold, has_cue).any()


def test_real_rows_keep_their_log_odds_unless_they_are_wrong_or_short_of_a_margin():
    log_odds, margins = np.array([5.0, 0.5, -4, 0.5, -4, -4]), np.array([3, 0, 0, 3, 3, 0])
    gold = np.array([[True, False]] * 5 + [[False, False]])
    held = corrected(two(*1 / (1 + np.exp(-log_odds))), gold, margins[:, None])
    np.testing.assert_allclose(held[:, 0] - held[:, 1], [5, 0.5, 1, 3, 3, -4])


@pytest.mark.parametrize(
    ("is_signal", "twin", "edited", "expected"),
    [(True, -7, 1, -3.8), (False, -7, 1, -7), (True, -5, 9, -2.5), (True, -1, 3, -1)],
)
def test_a_paired_edit_keeps_a_part_of_a_signals_push_and_its_twins_answer(
    is_signal, twin, edited, expected
):
    scored, signal = edits(special.expit([twin]), [False], special.expit(edited)), RUDE & is_signal
    study = Study([Pair(None, None)], scored, signal, scored.pairing(signal))
    rude, fine = _of_edits(study, margin=3, kept_of_a_signal=0.4).reference[0]
    assert rude - fine == pytest.approx(expected)


def test_a_label_that_the_file_lacks_keeps_the_teachers_answer_for_an_edit():
    gold = np.array([[[False, True], [False, False]]])
    scored, no_signal = (
        Edits(two(0.9, 0.8)[None], two(0.1, 0.2)[None], gold),
        np.zeros((2, 2), bool),
    )
    study = Study([Pair(None, None)], scored, no_signal, scored.pairing(no_signal))
    reference = _of_edits(study, margin=3, kept_of_a_signal=0.4).reference[0]
    np.testing.assert_allclose(np.exp(reference[:, 0]), [0.1, 0.8])
