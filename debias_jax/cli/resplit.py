"""The `resplit` command."""

from typing import Annotated

from debias_jax.cli import flags
from debias_jax.cli.terminal import show


def resplit(
    *,
    input: flags.Source,
    output: flags.Folder,
    seed: Annotated[int, flags.converted(int, "N")] = 0,
    keep: float = 0.1,
    data_dir: flags.DataDir = None,
) -> None:
    """Re-split visual questions so that their priors change.

    Args:
        input: Questions, beside their annotations.
        keep: The share of unfavoured answers that is kept. By default, a tenth.
    """
    from debias_jax.papers import builders

    show(builders.resplit(input, output, seed, keep, data_dir))
