"""The table that ends a run."""

from collections.abc import Sequence

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from debias_jax.experiments.run_folder import RunFolder, Scores

_SPLIT_TITLES = {"dev": "dev (in domain)", "ood": "ood (shifted)"}


def summary(runs: Sequence[RunFolder]) -> Group:
    """The runs' scores side by side, then what explains the last one's."""
    settings, record = runs[-1].settings(), runs[-1].record()
    methods = [run.settings().method for run in runs]
    scores = _table(methods, [run.metrics() for run in runs])
    diagnostics = _table([settings.method], [runs[-1].diagnostics()])
    train = record["inputs"]["train"]
    generated = any(source.startswith("generated:") for source in settings.sources.values())
    heading = (
        f"{settings.name}: {settings.model} model, {settings.bias} bias"
        + (f", {settings.variant} variant" if settings.variant else "")
        + f"\nTrained on {train['rows']:,} examples from {train['source']}"
        + (
            "\nThe data is generated, so the scores only illustrate the method."
            if generated
            else ""
        )
    )
    footer = (
        f"One seed ({settings.seed}), the config's settings and the last checkpoint: "
        f"nothing was chosen on these scores.\nSaved in {runs[-1].path}"
    )
    return Group(
        Text(heading),
        Text("\nThe main model alone, in percent", "bold"),
        scores,
        Text("\nThe bias-only model alone, and the gate if there is one", "bold"),
        diagnostics,
        Text("\n" + footer),
    )


def _table(titles: Sequence[str], columns: Sequence[Scores]) -> Table:
    table = Table("split", "figure", box=box.SIMPLE_HEAD, show_edge=False)
    for title in titles:
        table.add_column(title, justify="right")
    for split, figures in columns[-1].items():
        for place, name in enumerate(figures):
            values = (f"{column[split][name]:.2f}" for column in columns)
            table.add_row("" if place else _SPLIT_TITLES.get(split, split), Text(name), *values)
    return table
