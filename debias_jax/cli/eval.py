"""The `eval` command."""

import json

from debias_jax.cli import flags
from debias_jax.errors import UserError


def eval(
    *,
    stored: flags.Stored = flags.Stored(),
    input: flags.Source | None = None,
    table: flags.Table = flags.Table(),
    group: flags.Groups = (),
    label_map: flags.LabelMap = None,
    data_dir: flags.DataDir = None,
) -> None:
    """Score a trained model, and print JSON.

    Args:
        input: By default, the run's own evaluation sets. Its columns are by default the training's.
    """
    if input is None and (stored.model or table.text or table.label or label_map):
        raise UserError("With --model, --text or --label, eval needs --input, the file to score.")
    from debias_jax.runs.evaluate import evaluate_file, evaluate_run

    model = stored.load(data_dir)
    if input is None:
        scores = evaluate_run(model, group)
    else:
        scores = evaluate_file(model, input, table.columns(input), group, label_map)
    print(json.dumps(scores, indent=2))
