"""Pages and cards for runs that stored one group a row, and no probabilities."""

import shutil
from pathlib import Path

from debias_jax.reports.layouts import write_page
from debias_jax.reports.model_card import model_card
from debias_jax.reports.run_report import run_report
from debias_jax.runs.run_folder import RunFolder
from debias_jax.storage.migrations import read_versioned


def test_a_tuned_run_of_format_2_shows_its_groups_its_flips_and_its_stored_choice(tmp_path):
    archive = Path(__file__).parents[1] / "stored/format_2_project.tar.xz"
    shutil.unpack_archive(archive, tmp_path, filter="data")
    folder = RunFolder(tmp_path / "tuned")
    write_page(run_report(folder), tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    chosen = read_versioned(folder.candidates / "sweep.json")["chosen"]
    for words in ("Accuracy in each group", "answers flipped", f"{chosen} (chosen)", "flatters"):
        assert words in page
    assert "## Thresholds" in model_card(folder)
