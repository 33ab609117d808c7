"""The `analyze` command."""

from debias_jax.cli import flags
from debias_jax.cli.terminal import show


def analyze(
    *,
    workdir: flags.Workdir,
    max_examples: flags.Count = 5_000,
    trust_code: flags.TrustCode = False,
    data_dir: flags.DataDir = None,
) -> None:
    """Probe a trained reader, and add that to its report.

    Args:
        workdir: The run.
        max_examples: How many questions of each set. By default, 5,000.
    """
    from debias_jax.papers.analysis import analyze
    from debias_jax.runs.run_folder import RunFolder

    show(analyze(RunFolder(workdir), max_examples, data_dir, trust_code=trust_code), workdir)
