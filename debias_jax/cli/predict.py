"""The `predict` command."""

from debias_jax.cli import flags


def predict(
    *,
    input: flags.Source,
    output: flags.File,
    workdir: flags.Workdir | None = None,
    model: str | None = None,
    table: flags.Table = flags.Table(),
    features: flags.Source | None = None,
    trust_code: flags.TrustCode = False,
    data_dir: flags.DataDir = None,
) -> None:
    """Write a trained model's predictions for unlabelled data."""
    from debias_jax.runs import exports
    from debias_jax.runs.predict import predict

    trained = exports.load(str(model or workdir), data_dir, features, trust_code=trust_code)
    trained = trained.with_columns(table.columns(input).text)
    count = predict(trained, input, output, data_dir, table.encoding)
    print(f"Wrote {count:,} predictions to {output}")
