"""The `score` command."""

import json
from typing import Literal

from debias_jax.cli import flags


def score(
    *,
    metric: Literal["squad", "adversarial_squad", "triviaqa", "mlqa", "hans", "vqa"],
    gold: flags.Source,
    predictions: flags.Source,
    language: Literal["ar", "de", "en", "es", "hi", "vi", "zh"] | None = None,
    data_dir: flags.DataDir = None,
) -> None:
    """Score a file of predictions as the benchmark does.

    Args:
        language: For mlqa, whose articles to ignore.
    """
    from debias_jax.papers.scoring import score

    print(json.dumps(score(metric, gold, predictions, data_dir, language)))
