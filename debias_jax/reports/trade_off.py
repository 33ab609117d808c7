"""What debiasing costs in domain: on the scored sets, and on the rows that `--tune` chooses by."""

import itertools
from collections.abc import Callable, Sequence

from debias_jax.reports import charts
from debias_jax.reports.class_sections import mean_and_spread
from debias_jax.reports.document import Part, Section, Table
from debias_jax.runs.evaluation import ENSEMBLE_SCORE
from debias_jax.sweeps import choose
from debias_jax.sweeps.choose import Candidate
from debias_jax.sweeps.compare import Result, SeedGroup

_ROWS_TO_CHOOSE_ON = 100
_MOST_BARS = 6


def scores(results: Sequence[Result], chosen: SeedGroup | None = None) -> list[Section]:
    """A few settings are compared by bars, and three or more also as in-domain against shifted."""
    by_split: dict[str, dict[str, Result]] = {result.split: {} for result in results}
    for result in results:
        by_split[result.split][result.seed_group.name] = result
    home = "in_domain" if "in_domain" in by_split else next(iter(by_split))
    seed_groups = [result.seed_group for result in by_split[home].values()]
    settings = seed_groups[0].settings
    pooled = ["out_of_domain"] if "out_of_domain" in by_split else by_split
    away = [split for split in pooled if not settings.is_in_domain(split)]
    has_price = len(seed_groups) > 2 and settings.is_in_domain(home) and bool(away)
    found = [_price(by_split, home, away, chosen)] if has_price else []
    if len(seed_groups) <= _MOST_BARS or not has_price:
        series = {
            seed_group.name: [row[seed_group.name].mean for row in by_split.values()]
            for seed_group in seed_groups
        }
        bars = charts.bars("Each split's score", list(by_split), series, "percent")
        found.append(Section("In-domain against shifted scores", [bars]))
    return found


def _price(
    by_split: dict[str, dict[str, Result]], home: str, away: list[str], chosen: SeedGroup | None
) -> Section:
    seed_groups = [result.seed_group for result in by_split[home].values()]

    def chart(split: str) -> Part:
        def place(seed_group: SeedGroup) -> charts.Point:
            x, y = by_split[home][seed_group.name], by_split[split][seed_group.name]
            return charts.Point(x.mean, y.mean, x.spread, y.spread, is_ringed=seed_group is chosen)

        x, y = (f"{name} ({seed_groups[0].metric(name)})" for name in (home, split))
        labels = f"in domain: {x}", f"shifted: {y}"
        return charts.paths(f"{split} against {home}", _paths(seed_groups, place), labels)

    def row(seed_group: SeedGroup) -> list[str]:
        cells = [f"{seed_group.name} (chosen)" if seed_group is chosen else seed_group.name]
        cells += [
            _weight(seed_group, seed_groups, key) for key in ("entropy_weight", "plain_weight")
        ]
        for result in (by_split[split][seed_group.name] for split in (home, *away)):
            change = f"{result.difference[0]:+.2f}" if result.difference else ""
            cells += [mean_and_spread(result.values), change]
        joint = [
            run.diagnostics().get(home, {}).get(ENSEMBLE_SCORE) for run in seed_group.runs.values()
        ]
        return [*cells, mean_and_spread(joint)]

    header = ["setting", "entropy weight", "plain weight"]
    header += itertools.chain.from_iterable((split, "change") for split in (home, *away))
    table = Table(
        [*header, f"ensemble on {home}"], list(map(row, seed_groups))
    ).without_empty_columns()
    note = "Up and to the right is better. " + _key_to_paths(seed_groups)
    if any(len(seed_group.runs) > 1 for seed_group in seed_groups):
        note += "Bars and ± are standard deviations over seeds. "
    if "change" in table.header:
        note += "A change is from plain training. "
    note += (
        "The ring marks the setting that was chosen, without these shifted scores."
        if chosen
        else "A setting picked by these shifted scores is chosen on a test set. --tune needs none."
    )
    return Section("The price in domain", [*map(chart, away), table, note])


def choice(candidates: Sequence[Candidate], chosen: Candidate, max_drop: float | None) -> Section:
    """The trade-off on held-out training rows, which is all that `--tune` and `--max_drop` see."""
    floor = choose.floor(candidates, max_drop)
    optimize = chosen.seed_group.settings.optimize
    figures = {"overall": "overall", "balanced": "balanced", "worst": "worst group"}
    if chosen.is_stressed:
        figures = {"overall": "overall", "worst": "stress set"}

    def row(candidate: Candidate) -> list[str]:
        remark = " (chosen)" if candidate is chosen else ""
        if floor is not None and candidate.overall < floor:
            remark = " (drops too far)"
        return [
            candidate.seed_group.name + remark,
            *(f"{getattr(candidate, k):.2f}" for k in figures),
        ]

    shown = "balanced" if optimize == "balanced" else "worst"
    points = {
        c.seed_group.name: charts.Point(c.overall, getattr(c, shown), is_ringed=c is chosen)
        for c in candidates
    }
    chart = charts.paths(
        "The candidates on held-out training rows",
        _paths(
            [candidate.seed_group for candidate in candidates],
            lambda seed_group: points[seed_group.name],
        ),
        ("overall", figures[shown]),
        least_x=None if floor is None else (floor, f"--max_drop={max_drop:g}"),
    )
    table = Table(["setting", *figures.values()], list(map(row, candidates)))
    parts: list[Part] = [chart, table, _reason(chosen, max_drop)]
    return Section("Chosen on held-out training data", parts, in_terminal=True)


def _reason(chosen: Candidate, max_drop: float | None) -> str:
    aim = {"accuracy": "overall", "balanced": "balanced"}.get(
        str(chosen.seed_group.settings.optimize)
    )
    limit = (
        ""
        if max_drop is None
        else f", of those within {max_drop:g} points of plain training overall"
    )
    usual = "worst-group"
    rows = f"The smallest group has {chosen.rows:,} held-out rows."
    if chosen.is_stressed:
        usual = "stress-set"
        rows = (
            f"The stress set is {chosen.rows:,} held-out questions, each with a sentence added to "
            "its passage. It imitates that one kind of attack, and is blind to others."
        )
    note = (
        f"{chosen.seed_group.name} was chosen for its {aim or usual} score{limit}. {rows} "
        "No test set was used."
    )
    if chosen.rows < _ROWS_TO_CHOOSE_ON and aim is None:
        note += " So few rows make the choice largely luck: raise train.holdout, or add data."
    return note


def _paths(
    seed_groups: Sequence[SeedGroup], place: Callable[[SeedGroup], charts.Point]
) -> dict[str, list[charts.Point]]:
    """A method's settings in the order of `plain_weight` if that varies, or else of the other."""
    steps: dict[str, list[tuple[float, charts.Point]]] = {}
    for seed_group in seed_groups:
        name = "/".join(
            filter(
                None, [seed_group.settings.variant, seed_group.settings.method.rpartition(":")[2]]
            )
        )
        if len({other.settings.variant for other in seed_groups}) == 1:
            name = name.rpartition("/")[2]
        by_entropy, by_plain = (
            _varies(seed_group, seed_groups, k) for k in ("entropy_weight", "plain_weight")
        )
        if by_entropy and by_plain:
            name += f", entropy {seed_group.settings.entropy_weight:g}"
        weight = (
            seed_group.settings.plain_weight if by_plain else seed_group.settings.entropy_weight
        )
        point = place(seed_group)._replace(note=f"{weight:g}" if by_entropy or by_plain else "")
        steps.setdefault(name, []).append((weight, point))
    return {
        name: [point for _, point in sorted(path, key=lambda step: step[0])]
        for name, path in steps.items()
    }


def _key_to_paths(seed_groups: Sequence[SeedGroup]) -> str:
    for key, name in (("plain_weight", "plain weight"), ("entropy_weight", "entropy weight")):
        if any(_varies(seed_group, seed_groups, key) for seed_group in seed_groups):
            return (
                f"A line follows one method as its {name} rises, and each point shows that weight. "
            )
    return ""


def _varies(seed_group: SeedGroup, seed_groups: Sequence[SeedGroup], key: str) -> bool:
    """Whether the same method, on the same variant, is also there with another value of a key."""
    settings = seed_group.settings
    return any(
        (other.variant, other.method) == (settings.variant, settings.method)
        and getattr(other, key) != getattr(settings, key)
        for other in (each.settings for each in seed_groups)
    )


def _weight(seed_group: SeedGroup, seed_groups: Sequence[SeedGroup], key: str) -> str:
    return f"{getattr(seed_group.settings, key):g}" if _varies(seed_group, seed_groups, key) else ""
