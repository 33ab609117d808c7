"""The sections that the reports of a run and of a sweep share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from debias_jax.data import leaks
from debias_jax.reports import charts
from debias_jax.reports.document import Marked, Part, Section, Table, grouped, shortened
from debias_jax.reports.published import published
from debias_jax.storage.files import DataFile
from debias_jax.sweeps.compare import Result, SeedGroup

_EXAMPLES_SHOWN = 8
_CURVES = ("loss", "gate", "penalty", "importance_loss", "domain_accuracy")
_BASELINES = {"prior_accuracy": "training prior", "inverted_prior_accuracy": "inverted prior"}


def setting(arm: SeedGroup) -> Section:
    settings, record = arm.settings, arm.first.record()
    model = settings.transformer.encoder if settings.model == "transformer" else settings.model
    if layers := settings.transformer.trained_layers:
        model += f", with its top {f'{layers} layers' if layers > 1 else 'layer'} trained"
    biases = (
        ", ".join(shortened(n, 80) for n in (settings.bias, *settings.shortcuts) if n) or "none"
    )
    train, devices = record["inputs"]["train"], record["devices"]
    lines = [
        f"Model: {model}. Bias: {biases}. Devices: {len(devices)} x {devices[0]}.",
        f"Trained on {train['rows']:,} examples from {train['source']}.",
    ]
    lines += [
        leaks.describe(name, len(shared), facts["rows"])
        for name, facts in record["inputs"].items()
        if (shared := facts.get("remarks", {}).get(leaks.SHARED))
    ]
    if settings.has_decision_rule:
        aim = "worst-group" if settings.optimize == "worst_group" else "balanced"
        lines.append(f"Each model's decision rule aims at {aim} accuracy on held-out rows.")
    if settings.is_generated:
        lines.append("The data is generated, so the scores only illustrate the method.")
    return Section("", lines, in_terminal=True)


def blind_baselines(arm: SeedGroup, split: str) -> dict[str, float]:
    """For visual questions, what can be scored without the image."""
    figures = arm.first.diagnostics().get(split, {})
    return {name: figures[key] for key, name in _BASELINES.items() if key in figures}


def results_table(results: Sequence[Result]) -> Table:
    rows = []
    for result, following in zip(results, [*results[1:], None], strict=True):
        arm, split = result.arm, result.split
        title, theirs = f"{split} ({arm.metric(split)})", published(arm.settings, split)
        spread = "" if result.spread is None else f" ± {result.spread:.2f}"
        difference = (
            "{:+.2f} [{:+.1f}, {:+.1f}]".format(*result.difference) if result.difference else ""
        )
        ours = f"{result.mean:.2f}{spread}", "[{:.1f}, {:.1f}]".format(*result.interval)
        rows.append(
            [title, arm.name, str(len(result.values)), *ours, difference, f"{theirs or ''}"]
        )
        if following is None or following.split != split:
            blind = blind_baselines(arm, split).items()
            rows += [[title, name, "", f"{value:.2f}", "", "", ""] for name, value in blind]
    header = [
        "split",
        "setting",
        "seeds",
        "score",
        "95% interval",
        "change from plain",
        "published",
    ]
    return Table(header, grouped(rows), 2).without_empty_columns()


def results_note(results: Sequence[Result], *, tuned: bool) -> str:
    seeds = max(len(result.values) for result in results)
    note = (
        "± is the standard deviation over seeds. Intervals resample both seeds and examples."
        if seeds > 1
        else "One seed, so the intervals show the examples' noise and not that of training."
    )
    note += " With under five seeds they are too narrow." * (1 < seeds < 5)
    settings = results[0].arm.settings
    if not settings.train.patience:
        note += " Each run is its last checkpoint."
    choices = {
        "The setting": tuned,
        "The step to stop at": settings.train.patience,
        "The decision rule": settings.has_decision_rule,
    }
    chosen = [name for name, was_chosen in choices.items() if was_chosen]
    if chosen and settings.choosing_split == "dev":
        note += f" {' and '.join(chosen).capitalize()} came from dev, so its scores are optimistic."
    else:
        note += " This command chose nothing on these scores."
    if any(result.split == "in_domain" for result in results):
        note += " in_domain and out_of_domain are means over questions, not over sets."
    if (
        any(result.difference and result.arm.settings.method == "none" for result in results)
        and len({result.arm.settings.variant for result in results}) > 1
    ):
        note += " A method's change is from its variant's none, and a none's is from baseline's."
    if any(published(result.arm.settings, result.split) for result in results):
        note += " The published figures are for the paper's own model size and data."
    weighted = any(result.arm.settings.method == "learned_mixin_h" for result in results)
    if weighted and settings.name != "fit" and not settings.is_generated:
        note += " The paper chose its entropy weights on its test sets."
    return note


def training_curves(arms: Sequence[SeedGroup]) -> list[Section]:
    saved = {a.name: DataFile(a.first.curves).read_json() for a in arms if a.first.curves.exists()}
    parts = [
        charts.curves(figure, series)
        for figure in _CURVES
        if (series := {k: c[f"train/{figure}"] for k, c in saved.items() if f"train/{figure}" in c})
    ]
    note = "An ensemble's loss includes the bias, so methods' losses are not comparable."
    return [Section("Training", [note, *parts])] if parts else []


def gate(arm: SeedGroup) -> list[Section]:
    """The gate's distribution, and examples across its range, as in the paper's figure 2."""
    outcomes = {split: arm.first.outcomes(split) for split in arm.scored_sets}
    if not outcomes or "gate" not in (rows := next(iter(outcomes.values()))):
        return []
    ranked = np.argsort(rows["gate"])[::-1]
    shown = dict.fromkeys(ranked[np.linspace(0, len(ranked) - 1, _EXAMPLES_SHOWN, dtype=int)])
    rows.setdefault("bias_answer", [""] * len(ranked))
    columns = "gold", "bias_answer", "answer"
    table = [
        [_marked(rows, row), *(rows[key][row] for key in columns), f"{rows['gate'][row]:.2f}"]
        for row in shown
    ]
    parts: list[Part] = [
        "At 0 the ensemble ignores the bias, and at 1 it is the bias product.",
        charts.histogram("The gate's distribution", {k: o["gate"] for k, o in outcomes.items()}),
        Table([f"example from {next(iter(outcomes))}", "gold", "bias", "model", "gate"], table, 4),
    ]
    return [Section(f"The gate of {arm.name}", parts)]


def fixed_and_broken(arm: SeedGroup, plain: SeedGroup | None) -> list[Section]:
    if plain is None or not (seeds := arm.runs.keys() & plain.runs.keys()):
        return []
    parts: list[Part] = []
    sets = arm.scored_sets
    for split in [name for name in sets if not arm.settings.is_in_domain(name)] or sets:
        new, old = (side.runs[min(seeds)].outcomes(split) for side in (arm, plain))
        change = np.subtract(new["score"], old["score"])
        for verb, rows in (("fixed", change > 0.5), ("broke", change < -0.5)):
            shown = np.random.default_rng(0).permutation(np.flatnonzero(rows))[
                : _EXAMPLES_SHOWN // 2
            ]
            table = [
                [_marked(new, r), new["gold"][r], old["answer"][r], new["answer"][r]] for r in shown
            ]
            parts.append(f"On {split} it {verb} {rows.sum():,} of {len(change):,} examples.")
            parts += (
                [Table(["a random few", "gold", plain.name, arm.name], table, 4)] if table else []
            )
    return [Section(f"What {arm.name} fixed and broke", parts)]


def _marked(outcomes: dict[str, list[Any]], row: int) -> str:
    return Marked(outcomes["text"][row], outcomes["cues"][row] if "cues" in outcomes else ())


def warnings(arms: Sequence[SeedGroup]) -> list[Section]:
    """With several arms, one that only some of them had says which."""
    had: dict[str, list[str]] = {}
    for arm in arms:
        for message in dict.fromkeys(m for run in arm.runs.values() for m in run.warnings()):
            had.setdefault(message, []).append(arm.name)
    lines = [
        message if len(names) == len(arms) else f"In {', '.join(names)}: {message}"
        for message, names in had.items()
    ]
    return [Section("Warnings", lines)] if lines else []
