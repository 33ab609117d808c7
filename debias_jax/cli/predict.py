"""The `predict` command."""

from debias_jax.cli import flags


def predict(
    *,
    input: flags.Source,
    output: flags.File,
    stored: flags.Stored = flags.Stored(),
    table: flags.Table = flags.Table(),
    data_dir: flags.DataDir = None,
) -> None:
    """Write a trained model's predictions for unlabelled data.

    Args:
        input: In a training format. Its columns are by default the training's.
    """
    from debias_jax.runs.predict import predict

    count = predict(stored.load(data_dir), input, table.columns(input), output)
    print(f"Wrote {count:,} predictions to {output}")
