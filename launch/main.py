"""Runs `debias-jax` from a checkout: python launch/main.py --config=configs/quickstart.py"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from debias_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
