"""The sections that the reports of a run and of a sweep share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from debias_jax.metrics.comparison import WORST, Comparison
from debias_jax.reports import charts
from debias_jax.reports.class_sections import mean_and_spread
from debias_jax.reports.document import Folded, Marked, Part, Section, Table, grouped, shortened
from debias_jax.reports.published import published
from debias_jax.runs.evaluation import read_scored
from debias_jax.settings import Settings
from debias_jax.storage.files import DataFile
from debias_jax.sweeps.compare import Result, SeedGroup

_EXAMPLES_SHOWN = 8
_CURVES = ("loss", "gate", "penalty", "importance_loss", "domain_accuracy")
_NO_STEPS = "original", "divide_by_bias"
_BASELINES = {"prior_accuracy": "training prior", "inverted_prior_accuracy": "inverted prior"}


def setting(seed_group: SeedGroup, *, with_method: bool = False) -> Section:
    settings, record = seed_group.settings, seed_group.first.record()
    model = model_name(settings)
    is_untrained = with_method and settings.mends and settings.method in _NO_STEPS
    if (layers := settings.transformer.trained_layers) and not is_untrained:
        model += f", with its top {f'{layers} layers' if layers > 1 else 'layer'} trained"
    train, devices = record["inputs"]["train"], record["devices"]
    facts = [f"Model: {model}."]
    if with_method:
        facts.append(f"Method: {method_name(settings)}. Seed: {settings.seed}.")
    if biases := [shortened(name, 80) for name in (settings.bias, *settings.shortcuts) if name]:
        facts.append(f"Bias: {', '.join(biases)}.")
    lines = [
        " ".join([*facts, f"Devices: {len(devices)} x {devices[0]}."]),
        f"Trained on {train['rows']:,} examples from {train['source']}.",
    ]
    if is_untrained:
        lines[1] = "Its weights were not trained here."
    elif (focus := settings.train.focus) and focus < train["rows"]:
        lines[1] = (
            f"Trained on the {focus:,} of {train['rows']:,} examples from {train['source']} that "
            "teach most."
        )
    if settings.mends:
        lines.append(
            "It started from that trained model, head and all. What that model was trained on is "
            "not known here, and any scored rows among it flatter every model."
        )
    for name, described in record["inputs"].items():
        lines += [f"{name}: {note}" for note in notes_on_input(described)]
    if rule := decision_rule(settings):
        lines.append(f"Each model's {rule}")
    if settings.is_generated:
        lines.append("The data is generated, so the scores only illustrate the method.")
    return Section("Method and settings", lines, in_terminal=True)


def model_name(settings: Settings) -> str:
    return settings.transformer.encoder if settings.model == "transformer" else settings.model


def method_name(settings: Settings) -> str:
    name = "plain training" if settings.method == "none" else settings.method.rpartition(":")[2]
    return f"{name}, on unsolved examples only" if settings.train.only_unsolved else name


def decision_rule(settings: Settings) -> str | None:
    """The end of a sentence on how a model's threshold was set, if it was."""
    if settings.max_fpr is not None:
        rate = f"{100 * settings.max_fpr:g}%"
        return f"decision rule holds the false-positive rate to {rate} on held-out rows."
    aim = "worst-group" if settings.optimize == "worst_group" else "balanced"
    rule = f"decision rule aims at {aim} accuracy on held-out rows."
    return rule if settings.has_decision_rule else None


def notes_on_input(described: Mapping[str, Any]) -> list[str]:
    """What a reader of the scores must know of an input, from its `Split.describe`."""
    notes = []
    for remark, ids in described.get("remarks", {}).items():
        if "fraction" in remark:
            notes.append("Labels that are fractions of raters count from 0.5.")
        elif "left out" in remark or "train" in remark:
            notes.append(f"{len(ids):,} {remark}.")
    if cut := described.get("truncated"):
        share = (
            f"{cut / described['rows']:.1%}" if 1000 * cut >= described["rows"] else "Under 0.1%"
        )
        notes.append(f"{share} of the texts ({cut:,}) are cut at the model's token limit.")
    return list(dict.fromkeys(notes))


def blind_baselines(seed_group: SeedGroup, split: str) -> dict[str, float]:
    """For visual questions, what can be scored without the image."""
    figures = seed_group.first.diagnostics().get(split, {})
    return {name: figures[key] for key, name in _BASELINES.items() if key in figures}


def results_table(results: Sequence[Result]) -> Table:
    rows = []
    for result, following in zip(results, [*results[1:], None], strict=True):
        seed_group, split = result.seed_group, result.split
        title = f"{split} ({seed_group.metric(split)})"
        theirs = published(seed_group.settings, split)
        spread = "" if result.spread is None else f" ± {result.spread:.2f}"
        difference = (
            "{:+.2f} [{:+.1f}, {:+.1f}]".format(*result.difference) if result.difference else ""
        )
        ours = f"{result.mean:.2f}{spread}", "[{:.1f}, {:.1f}]".format(*result.interval)
        others = difference, _worst_group(result), f"{theirs or ''}"
        rows.append([title, seed_group.name, str(len(result.values)), *ours, *others])
        if following is None or following.split != split:
            blind = blind_baselines(seed_group, split).items()
            rows += [[title, name, "", f"{value:.2f}", "", "", "", ""] for name, value in blind]
    header = [
        "split",
        "setting",
        "seeds",
        "score",
        "95% interval",
        "change from plain",
        "worst group",
        "published",
    ]
    return Table(header, grouped(rows), 2).without_empty_columns()


def _worst_group(result: Result) -> str:
    runs = result.seed_group.runs.values()
    return mean_and_spread([run.metrics()[result.split].get(WORST) for run in runs])


def results_note(results: Sequence[Result], *, tuned: bool) -> str:
    seeds = max(len(result.values) for result in results)
    note = (
        "± is the standard deviation over seeds. Intervals resample both seeds and examples."
        if seeds > 1
        else "One seed, so the intervals show the examples' noise and not that of training."
    )
    if 1 < seeds < 5:
        note += " With under five seeds they are too narrow."
    settings = results[0].seed_group.settings
    if settings.mends:
        note += " A change is from further plain training, and not from the original."
    if any(result.seed_group.settings.method == "divide_by_bias" for result in results):
        note += " divide_by_bias is no main model alone, since it uses the bias when it predicts."
    if not settings.train.patience:
        note += " Each run is its last checkpoint."
    choices = {
        "The setting": tuned,
        "The step to stop at": settings.train.patience,
        "The decision rule": settings.has_decision_rule,
    }
    chosen = [name for name, was_chosen in choices.items() if was_chosen]
    if chosen and (split := settings.choosing_split) in results[0].seed_group.scored_sets:
        choices_made = " and ".join(chosen).capitalize()
        note += f" {choices_made} came from {split}, so its scores are optimistic."
    else:
        note += " This command chose nothing on these scores."
    if any(result.split == "in_domain" for result in results):
        note += " in_domain and out_of_domain are means over questions, not over sets."
    if (
        any(result.difference and result.seed_group.settings.method == "none" for result in results)
        and len({result.seed_group.settings.variant for result in results}) > 1
    ):
        note += " A method's change is from its variant's none, and a none's is from baseline's."
    if settings.mends and settings.name != "fit":
        note += " These runs start from a trained model, which is no paper's setting."
    if any(published(result.seed_group.settings, result.split) for result in results):
        note += " The published figures are for the paper's own model size and data."
    weighted = any(result.seed_group.settings.method == "learned_mixin_h" for result in results)
    if weighted and settings.name != "fit" and not settings.is_generated:
        note += " The paper chose its entropy weights on its test sets."
    return note


def training_curves(seed_groups: Sequence[SeedGroup]) -> list[Section]:
    saved = {
        a.name: DataFile(a.first.curves).read_json() for a in seed_groups if a.first.curves.exists()
    }
    parts = [
        charts.curves(figure, series)
        for figure in _CURVES
        if (series := {k: c[f"train/{figure}"] for k, c in saved.items() if f"train/{figure}" in c})
    ]
    note = "An ensemble's loss includes the bias, so methods' losses are not comparable."
    return [Section("Training", [note, *parts])] if parts else []


def gate(seed_group: SeedGroup) -> list[Section]:
    """The gate's distribution, and examples across its range, as in the paper's figure 2."""
    outcomes = {split: seed_group.first.outcomes(split) for split in seed_group.scored_sets}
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
        Folded(
            f"Examples from {next(iter(outcomes))}, across the gate's range",
            Table(["example", "gold", "bias", "model", "gate"], table, 4),
        ),
    ]
    return [Section(f"The gate of {seed_group.name}", parts)]


def what_changed(seed_group: SeedGroup, plain: SeedGroup | None) -> list[Section]:
    """The rows that a seed group of a sweep fixed and broke on the shifted sets, or else on all."""
    if plain is None or not (seeds := seed_group.runs.keys() & plain.runs.keys()):
        return []
    runs = {side.name: side.runs[min(seeds)] for side in (plain, seed_group)}
    sets = seed_group.scored_sets
    parts: list[Part] = []
    for split in [name for name in sets if not seed_group.settings.is_in_domain(name)] or sets:
        before, after = (read_scored(run, split) for run in runs.values())
        outcomes = {name: run.outcomes(split) for name, run in runs.items()}
        parts += fixed_and_broken(Comparison(before, after, {}), outcomes, split)
    return [Section(f"What {seed_group.name} fixed and broke", parts)]


def fixed_and_broken(
    comparison: Comparison, outcomes: Mapping[str, dict[str, list[Any]]], split: str
) -> list[Part]:
    """A random few of each. `outcomes` has the old model's and the new one's, by their names."""
    old, new = outcomes.values()
    parts: list[Part] = []
    for verb, rows in (("Fixed", comparison.fixed), ("Broken", comparison.broken)):
        shown = np.random.default_rng(0).permutation(rows)[:_EXAMPLES_SHOWN]
        columns = new["gold"], old["answer"], new["answer"]
        table = [[_marked(new, r), *(cells[r] or "(none)" for cells in columns)] for r in shown]
        count = f"{verb}: {len(rows):,} of the {len(new['text']):,} rows of {split}."
        folded = Table(["row", "right answer", *outcomes], table, 4)
        parts.append(Folded(f"{count} Show a random few.", folded) if table else count)
    return parts


def _marked(outcomes: dict[str, list[Any]], row: int) -> str:
    return Marked(outcomes["text"][row], outcomes["cues"][row] if "cues" in outcomes else ())


def warnings(seed_groups: Sequence[SeedGroup]) -> list[Section]:
    """With several seed groups, one that only some of them had says which."""
    had: dict[str, list[str]] = {}
    for seed_group in seed_groups:
        for message in dict.fromkeys(m for run in seed_group.runs.values() for m in run.warnings()):
            had.setdefault(message, []).append(seed_group.name)
    lines = [
        message if len(names) == len(seed_groups) else f"In {', '.join(names)}: {message}"
        for message, names in had.items()
    ]
    return [Section("Warnings", lines)] if lines else []
