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
    from debias_jax.runs.resume import locate
    from debias_jax.storage import hub

    workdir, keys = locate(config, overrides | aims.keys(), workdir)
    settings = load_settings(config, keys)  # A mistake in it is refused before JAX is imported.
    if settings.model == "transformer":
        hub.read_ahead(settings.transformer.encoder, data_dir)
    elif settings.words.vectors.startswith("hub:"):
        hub.read_ahead(settings.words.vectors.removeprefix("hub:"), data_dir)

    from debias_jax.reports.layouts import write_page
    from debias_jax.reports.run_report import run_report
    from debias_jax.runs.prepare import Preparer
    from debias_jax.runs.train import as_private_as_data, train

    with cluster.joined() as is_primary, Preparer(data_dir) as preparer:
        folder = train(settings, workdir, preparer)
    if is_primary():
        report = run_report(folder)
        with as_private_as_data(settings):
            write_page(report, workdir)
        show(report, workdir)
