"""Checks arguments of `debias-jax` and runs nothing. The launchers call it before they spend money.

It reads the flags and the config, and no data. A mistake exits with 2.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from debias_jax.cli.main import parse
from debias_jax.config import load_settings, schema_keys
from debias_jax.errors import UserError, suggest


def check(arguments: Sequence[str]) -> None:
    flags = parse(arguments).keywords
    config = flags.get("config")
    overrides = flags.get("overrides", {})
    # Only a TPU's workers have what tpu.sh copies to data/.
    if config and not config.startswith("data/"):
        load_settings(config, overrides)
        return
    for key in overrides:  # Without a config, only the keys' names can be checked.
        if key not in schema_keys() and not key.startswith(("data.", "options.")):
            raise UserError(f"config.{key} is not a key. {suggest(key, schema_keys())}")


if __name__ == "__main__":
    try:
        check(sys.argv[1:])
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
