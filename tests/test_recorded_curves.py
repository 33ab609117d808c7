"""Each family of model learns, step for step, what it learned in the release of format 2.

`stored/curves.json` has a demo for each family, with its training curves and its diagnostics on
the default path. They were recorded on the four devices that the tests use, since those decide
where dropout falls.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from debias_jax.models.lstm import BiLSTM

RECORDED = json.loads((Path(__file__).parent / "stored/curves.json").read_text())
SHORT = {"train.steps": 6, "runtime.log_every": 1, "with_baseline": False}
QUICK = "UpDown"


def lstm_as_recorded(*sizes, input_init, forget_bias, **options):
    """That release's BiDAF started from the LSTM's default weights."""
    return BiLSTM(*sizes, **options)


@pytest.mark.parametrize(
    "family", [f if f == QUICK else pytest.param(f, marks=pytest.mark.slow) for f in RECORDED]
)
def test_a_demo_repeats_its_record(cli, family, tmp_path, monkeypatch):
    monkeypatch.setattr("debias_jax.models.bidaf.BiLSTM", lstm_as_recorded)
    record = RECORDED[family]
    flags = [f"--config.{key}={value}" for key, value in (record["keys"] | SHORT).items()]
    status, _, error = cli(f"--config={record['config']}", f"--workdir={tmp_path}", *flags)
    assert status == 0, error

    curves = json.loads((tmp_path / "curves.json").read_text())
    assert {tag for tag in curves if tag.startswith("train/")} == record["curves"].keys()
    for tag, expected in record["curves"].items():
        found = [value for _, value in curves[tag]]
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=1e-5, err_msg=tag)
    diagnostics = json.loads((tmp_path / "diagnostics.json").read_text())
    for split, expected in record["diagnostics"].items():
        found = {name: diagnostics[split][name] for name in expected}
        assert found == pytest.approx(expected, rel=0.02, abs=0.01), split
