import numpy as np
import pytest

from debias_jax.shortcuts.strength import warn_of_extremes


@pytest.mark.parametrize(("share_when_cued", "warns"), [(0.1, True), (0.25, False)])
def test_a_rare_cue_is_near_chance_only_if_it_says_nothing(caplog, share_when_cued, warns):
    cued = np.arange(10_000) < 300
    classes = np.arange(10_000) % 20 < 20 * np.where(cued, share_when_cued, 0.1)
    log_probs = np.log(np.where(cued[:, None], [0.25, 0.75], [0.51, 0.49]))
    warn_of_extremes("tokens:rare", log_probs, classes.astype(int))
    assert ("near chance" in caplog.text) == warns
