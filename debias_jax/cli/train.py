"""The `train` command."""

from debias_jax.cli import flags
from debias_jax.cli.terminal import show


def train(
    *,
    config: flags.Config,
    workdir: flags.Workdir | None = None,
    aims: flags.Aims = flags.Aims(),
    cluster: flags.Cluster = flags.Cluster(),
    data_dir: flags.DataDir = None,
    overrides: flags.Overrides,
) -> None:
    """Train and score a model, or resume it. This is the default command.

    Override any key with --config.KEY=VALUE, such as --config.method=reweight.

    Args:
        workdir: It may be gs://BUCKET/NAME. By default it is runs/NAME-HASH.
    """
    from debias_jax.config import load_settings
    from debias_jax.runs.workdirs import locate

    workdir, keys = locate(config, overrides | aims.keys(), workdir)
    settings = load_settings(config, keys)
    from debias_jax.commands.train import train

    with cluster.joined() as is_primary:
        report = train(settings, workdir, data_dir)
    if is_primary():
        show(report, workdir)
