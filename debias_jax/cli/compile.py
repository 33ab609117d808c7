"""The `compile` command."""

import json

from debias_jax.cli import flags


def compile(
    *,
    config: flags.Config,
    topology: str,
    output: flags.File | None = None,
    data_dir: flags.DataDir = None,
    overrides: flags.Overrides,
) -> int:
    """Compile a run's steps for a TPU slice, with no chip.

    Override any key with --config.KEY=VALUE, such as --config.train.accumulation=2.

    Args:
        topology: Such as v5e:2x4 or cpu:8.
        output: A copy of the JSON.
    """
    from debias_jax.config import load_settings
    from debias_jax.runs.compile import compile_run

    record = compile_run(load_settings(config, overrides), topology, data_dir, output)
    print(json.dumps(record, indent=2))
    return 0 if record["fits"] else 1
