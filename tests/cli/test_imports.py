"""A command starts without the libraries that only some runs need."""

import subprocess
import sys
from pathlib import Path

SLOW = {"sklearn", "scipy.stats", "spacy", "pandas", "torch", "transformers"}


def test_training_imports_no_slow_library_before_it_needs_one():
    program = "import sys, debias_jax.cli.main, debias_jax.fitting.fit; print(*sys.modules)"
    root = Path(__file__).parents[2]
    imported = subprocess.check_output([sys.executable, "-c", program], cwd=root, text=True).split()
    assert "debias_jax.runs.train" in imported
    assert not SLOW.intersection(imported)
