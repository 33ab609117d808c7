import pytest

from debias_jax.reports.document import Chart


@pytest.fixture
def no_bars(monkeypatch):
    """Drawing takes longer than a small audit does."""
    monkeypatch.setattr("debias_jax.reports.charts.bars", lambda title, *_: Chart(title, str))
