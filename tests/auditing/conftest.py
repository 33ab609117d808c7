import pytest

from debias_jax.reports.document import Chart
from debias_jax.tables.writing import write_records
from tests.auditing.signed_reviews import LATER, TRAIN


@pytest.fixture
def no_bars(monkeypatch):
    """Drawing takes longer than a small audit does."""
    monkeypatch.setattr("debias_jax.reports.charts.bars", lambda title, *_: Chart(title, str))


@pytest.fixture
def audit_command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_records(tmp_path / "later.csv", LATER)

    def run(*flags, rows=TRAIN):
        write_records(tmp_path / "train.csv", rows)
        columns = "--text=review", "--label=mood"
        return cli("audit", "--train=train.csv", *columns, "--workdir=audit", *flags)

    return run
