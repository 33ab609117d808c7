import logging
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import debias_jax
from debias_jax.training.shapes import standard_length

STORED = Path(__file__).parents[1] / "stored"


@given(st.integers(0, 700), st.integers(1, 600), st.booleans())
def test_a_padded_length_holds_the_text_and_keeps_to_the_limit(size, limit, half_steps):
    padded = standard_length(size, limit, half_steps=half_steps)
    assert size <= padded <= max(16, size * (1.5 if half_steps else 2))
    assert padded <= limit or size > limit


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(STORED / "format_1.zip", folder)
    return folder


def texts(count):
    words = "the kettle is lovely but the lamp is awful".split()
    return [" ".join(np.random.default_rng(n).choice(words, n)) for n in range(count)]


def test_a_call_compiles_only_a_shape_that_is_new_and_writes_nothing(
    stored, tmp_path, monkeypatch, caplog
):
    def compilations(text):
        caplog.clear()
        with jax.log_compiles(), caplog.at_level(logging.WARNING, "jax"):
            model.predict([text])
        return caplog.text.count("Compiling")

    model = debias_jax.load(stored / "export")
    monkeypatch.setenv("DEBIAS_CACHE_DIR", str(tmp_path))
    assert [compilations(texts(30)[words]) for words in (3, 9, 20, 29, 1)] == [1, 0, 1, 0, 0]
    singly = [list(model.probabilities([text])[0].values()) for text in texts(30)]
    together = [list(row.values()) for row in model.probabilities(texts(30)[::-1])]
    np.testing.assert_allclose(together, singly[::-1], atol=1e-5)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("folder", ["run", "export"])
def test_loading_changes_none_of_jaxs_settings(stored, folder, monkeypatch):
    changed = []
    monkeypatch.setattr(jax.config, "update", lambda name, value: changed.append(name))
    debias_jax.load(stored / folder).predict(["A text.", "Another."])
    assert not changed
