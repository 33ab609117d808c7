"""The `bias` command."""

from debias_jax.cli import flags
from debias_jax.errors import UserError


def bias(
    *,
    train: flags.Source,
    shortcut: flags.Shortcuts,
    output: flags.File,
    table: flags.Table = flags.Table(),
    data_dir: flags.DataDir = None,
) -> None:
    """Write what a shortcut adds to the logits, for your own training loop.

    Args:
        train: A table.
        output: A table.
    """
    from debias_jax.auditing.bias_file import write_bias

    if not (table.text and table.label):
        raise UserError("bias needs --text and --label. See debias-jax bias --help.")
    count = write_bias(train, table.columns(train), shortcut, output, data_dir)
    print(f"Wrote the log-probabilities of {count:,} rows to {output}")
