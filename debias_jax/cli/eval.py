"""The `eval` command."""

import json

from debias_jax.cli import flags
from debias_jax.errors import UserError


def eval(
    *,
    workdir: flags.Workdir | None = None,
    model: str | None = None,
    input: flags.Source | None = None,
    table: flags.Table = flags.Table(),
    group: flags.Groups = (),
    features: flags.Source | None = None,
    trust_code: flags.TrustCode = False,
    data_dir: flags.DataDir = None,
) -> None:
    """Score a trained model, and print JSON."""
    from debias_jax.runs import exports
    from debias_jax.runs.evaluate import evaluate
    from debias_jax.runs.run_folder import RunFolder

    if input is None and (model or table.text or table.label):
        raise UserError("With --model, --text or --label, eval needs --input, the file to score.")
    trained = exports.load(str(model or workdir), data_dir, features, trust_code=trust_code)
    trained = trained.with_columns(table.columns(input).text if input else (), table.label)
    run = RunFolder(workdir) if workdir else None
    scores = evaluate(
        trained, run, input, data_dir, group=next(iter(group), None), encoding=table.encoding
    )
    print(json.dumps(scores, indent=2))
