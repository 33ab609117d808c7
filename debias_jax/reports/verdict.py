"""A run's result in a few sentences: did it help, where, at what price, and beyond noise?"""

from debias_jax.metrics.cells import Cell
from debias_jax.metrics.intervals import interval
from debias_jax.reports.class_sections import cell_namer
from debias_jax.reports.document import Section
from debias_jax.runs.cell_comparison import LEAST_ROWS, CellComparison, Change, cells_in
from debias_jax.runs.run_folder import Scores
from debias_jax.sweeps.compare import SeedGroup

_LOW_RECALL = 50
_WORST = "worst_group_accuracy"


def verdict(arm: SeedGroup, plain: SeedGroup | None, linear: Scores | None) -> list[Section]:
    """It judges the first shifted set, or else the in-domain one."""
    sets = arm.scored_sets
    split = next((name for name in sets if not arm.settings.is_in_domain(name)), sets[0])
    figures = arm.first.metrics()[split]
    if plain is None:
        sentences = _alone(arm, split) if "balanced_accuracy" in figures else []
    elif _WORST in figures:
        sentences = _by_cells(arm, plain, split)
    elif arm.settings.has_decision_rule:
        sentences = _by_classes(arm, plain, split)
    else:
        sentences = _by_headline(arm, plain, split)
    if caveats := _low_recall(figures) + _beside_linear(figures, (linear or {}).get(split)):
        sentences.append(f"Note that {', and that '.join(caveats)}.")
    return [Section("Verdict", [" ".join(sentences)], in_terminal=True)] if sentences else []


def _alone(arm: SeedGroup, split: str) -> list[str]:
    figures = arm.first.metrics()[split]
    sentences = [
        f"On {split}, this model's accuracy is {figures['accuracy']:.1f}, and its balanced "
        f"accuracy {figures['balanced_accuracy']:.1f}."
    ]
    if _WORST in figures:
        worst = min(cells_in(arm.first.outcomes(split)), key=lambda cell: cell.accuracy)
        sentences.append(f"It is worst on {cell_namer(arm)(worst)}, at {worst.accuracy:.1f}.")
    return sentences


def _by_cells(arm: SeedGroup, plain: SeedGroup, split: str) -> list[str]:
    cells = CellComparison.of(plain.first.outcomes(split), arm.first.outcomes(split))
    worst, mean, name = cells.worst, cells.mean, cell_namer(arm)
    judged = _judgement(worst)
    if worst.low > 0 and mean.high < 0:
        judged = "helped the worst cell but did not help on the whole"
    elif worst.low <= 0 <= worst.high and mean.after < mean.before:
        judged = "did not help"
    pairs = sorted(
        zip(cells.before, cells.after, strict=True), key=lambda p: p[1].accuracy - p[0].accuracy
    )

    def moved(verb: str, before: Cell, after: Cell) -> str:
        return f"{verb} most on {name(after)} ({before.accuracy:.0f} to {after.accuracy:.0f})"

    moves = [moved("gained", *pairs[-1])] if pairs[-1][1].accuracy > pairs[-1][0].accuracy else []
    moves += [moved("lost", *pairs[0])] if pairs[0][1].accuracy < pairs[0][0].accuracy else []
    accuracy = (side.first.metrics()[split]["accuracy"] for side in (plain, arm))
    small = f", in the cells of {LEAST_ROWS} rows or more," * bool(cells.left_out)
    return [
        f"On {split}, debiasing {judged}: worst-group accuracy{small} {_describe(worst)}.",
        f"It {' and '.join(moves) or 'changed no cell'}; the mean over cells went "
        f"{_from_to(mean.before, mean.after)}, and overall accuracy {_from_to(*accuracy)}.",
    ]


def _by_classes(arm: SeedGroup, plain: SeedGroup, split: str) -> list[str]:
    """The decision rule gives up accuracy on purpose, so accuracy cannot be its judge."""
    mean = CellComparison.of(plain.first.outcomes(split), arm.first.outcomes(split)).mean
    before, after = plain.first.metrics(), arm.first.metrics()
    home = arm.scored_sets[0]
    price = (
        f"On {home}, accuracy went {_from_to(before[home]['accuracy'], after[home]['accuracy'])}"
    )
    if _WORST in after[home]:
        price += f", and worst-group accuracy {_from_to(before[home][_WORST], after[home][_WORST])}"
    return [
        f"On {split}, which has no groups, debiasing {_judgement(mean)}: balanced accuracy "
        f"{_describe(mean)}.",
        f"{price}.",
    ]


def _by_headline(arm: SeedGroup, plain: SeedGroup, split: str) -> list[str]:
    def change(split: str) -> Change:
        before, after = (side.scores(split, list(side.runs)) for side in (plain, arm))
        return Change(before.mean(), after.mean(), *interval(after - before))

    found = change(split)
    sentences = [
        f"On {split}, debiasing {_judgement(found)}: {arm.metric(split)} {_describe(found)}."
    ]
    home = arm.scored_sets[0]
    if arm.settings.is_in_domain(split):
        sentences.append("That set is in domain, so only a shifted one can show a gain.")
    elif arm.settings.is_in_domain(home):
        sentences.append(
            f"In domain, on {home}, {arm.metric(home)} went {_from_to(*change(home)[:2])}."
        )
    return sentences


def _judgement(change: Change) -> str:
    if change.low > 0:
        return "helped"
    if change.high < 0:
        return "did not help, and did harm"
    return "did not help" if change.after <= change.before else "did not help beyond noise"


def _describe(change: Change) -> str:
    noise = "within" if change.low <= 0 <= change.high else "beyond"
    return (
        f"went {_from_to(change.before, change.after)}, a change that is {noise} the noise of "
        f"these rows (95% interval {change.low:+.1f} to {change.high:+.1f}, one seed)"
    )


def _from_to(before: float, after: float) -> str:
    return f"from {before:.1f} to {after:.1f}"


def _low_recall(figures: dict[str, float]) -> list[str]:
    """Among many classes, a recall is low only where it is also far below the others'."""
    recalls = {k.partition("/")[2]: v for k, v in figures.items() if k.startswith("recall/")}
    if not recalls:
        return []
    label = min(recalls, key=recalls.__getitem__)
    if recalls[label] > min(_LOW_RECALL, 0.8 * figures["balanced_accuracy"]):
        return []
    return [f"the model finds only {recalls[label]:.1f}% of the class {label}"]


def _beside_linear(figures: dict[str, float], linear: dict[str, float] | None) -> list[str]:
    """It speaks only when the simpler model is the better one."""
    key, title = (_WORST, "worst-group accuracy") if _WORST in figures else ("accuracy",) * 2
    if linear is None or linear.get(key, 0) <= figures[key]:
        return []
    return [f"a linear model's {title} is higher, at {linear[key]:.1f}"]
