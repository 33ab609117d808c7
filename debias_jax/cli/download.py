"""The `download` command."""

import shlex

from debias_jax.cli import flags


def download(
    *,
    config: flags.Config,
    output: flags.Folder,
    data_dir: flags.DataDir = None,
    overrides: flags.Overrides,
) -> None:
    """Gather what a config needs to run with no network.

    Give it the same --config.KEY=VALUE flags as the run.
    """
    from debias_jax.config import load_settings
    from debias_jax.runs.download import download

    for path in download(load_settings(config, overrides), output, data_dir):
        print(path)
    print(f"To run with no network, add {shlex.quote(f'--data_dir={output}')}")
