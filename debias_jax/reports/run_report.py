"""The report of one run, beside its plain baseline if it has one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from debias_jax.reports import charts, class_sections, sections, trade_off, verdict
from debias_jax.reports.document import Part, Report, Section, Table, grouped, shortened
from debias_jax.reports.panel import FIGURES, Panel
from debias_jax.reports.reliance import reliance_sections
from debias_jax.runs.evaluation import ENSEMBLE_SCORE, read_scored
from debias_jax.runs.run_folder import RunFolder, Scores
from debias_jax.storage.migrations import read_versioned
from debias_jax.sweeps import choose
from debias_jax.sweeps.compare import SeedGroup, compare

_SIDES = "Before", "After"
_ALONE, _CONTROL = "This model", "Control"
_MEANINGS = {
    "bias_accuracy": "the bias-only model alone",
    ENSEMBLE_SCORE: "the main model together with the bias, as it was trained",
}
_PROBES = {
    "most_similar_sentence": "most similar sentence",
    "question_word": "question word only",
    "empty_question": "empty question",
}


def run_report(folder: RunFolder) -> Report:
    """The verdict comes first, then the groups and the examples, and last the method."""
    seed_groups = _seed_groups(folder)
    seed_group = seed_groups[-1]
    found = verdict.of_run(folder)
    parts = [found.section()] if found else []
    parts += sections.warnings([seed_group])
    choice = _choice(folder)
    if found:
        results = compare(seed_groups)
        linear = folder.linear.metrics() if folder.linear.is_finished else None
        parts += _evidence(folder, linear or {})
        scores = sections.results_table(results), sections.results_note(results, tuned=bool(choice))
        parts += class_sections.summary(seed_groups, linear)
        parts += [Section("The main model alone, in percent", scores, in_terminal=True)]
        parts += [*_details(seed_groups), *_by_shortcut(seed_groups), *trade_off.scores(results)]
    parts += [sections.setting(seed_group, with_method=True), *choice, *_strength(folder)]
    parts += (
        sections.training_curves(seed_groups)
        + sections.gate(seed_group)
        + _experts(folder.diagnostics())
    )
    if folder.analysis.exists():
        parts += analysis_sections(read_versioned(folder.analysis))
    return Report(_title(folder), parts)


def _seed_groups(folder: RunFolder) -> list[SeedGroup]:
    if not (pairs := verdict.seed_pairs(folder)):
        return [SeedGroup.of(_ALONE, [folder, *folder.other_seeds])]
    before, after = map(SeedGroup.of, _SIDES, zip(*pairs, strict=True))
    controls = [run.baseline for _, run in pairs if run.original.is_started]
    controls = [run for run in controls if run.is_finished]
    return [before, SeedGroup.of(_CONTROL, controls), after] if controls else [before, after]


def _title(folder: RunFolder) -> str:
    settings = folder.settings()
    if settings.name != "fit":
        return ", ".join(filter(None, [settings.name, settings.variant, f"seed {settings.seed}"]))
    model = sections.model_name(settings)
    source = folder.record()["inputs"]["train"]["source"]
    title = (
        f"{Path(model).name}, {'mended' if settings.mends else 'trained'} on {Path(source).name}"
    )
    return f"{title} against {shortened(', '.join(settings.shortcuts), 60)}".removesuffix(
        " against "
    )


def _evidence(folder: RunFolder, linear: Scores) -> list[Section]:
    """All about the set that the verdict judges, and then the other sets' groups."""
    judged, *others = verdict.sets_by_rank(folder)
    columns = folder.record().get("group_columns", ())
    reliance = verdict.reliance_of(folder)

    def panel(split: str) -> Panel:
        if comparison := verdict.compare_run(folder, split):
            return Panel.of(comparison, _SIDES, columns, linear.get(split, {}))
        return Panel({_ALONE: read_scored(folder, split)}, columns, linear=linear.get(split, {}))

    first = panel(judged)
    parts = first.cells(judged)
    if first.comparison:
        runs = zip(_SIDES, (folder.before, folder), strict=True)
        outcomes = {name: run.outcomes(judged) for name, run in runs}
        rows = sections.fixed_and_broken(first.comparison, outcomes, judged)
        parts.append(Section("Rows that were fixed and broken", rows))
    names = dict(zip(("before", "after"), _SIDES, strict=True)) | {"control": _CONTROL}
    models = {key: names[key] for key in reliance["models"]}
    parts += reliance_sections(reliance["stress_sets"], reliance["not_editable"], models)
    parts += first.details(judged)
    for split in others:
        other = panel(split)
        parts += [s._replace(in_terminal=False) for s in other.cells(split) + other.details(split)]
    return parts


def _choice(folder: RunFolder) -> list[Section]:
    if not (folder.candidates / "sweep.json").exists():
        return []
    sweep = read_versioned(folder.candidates / "sweep.json")
    seed_groups = [
        SeedGroup.of(name, [RunFolder.in_sweep(folder.candidates, name, seed) for seed in seeds])
        for name, seeds in sweep["finished"].items()
    ]
    candidates = choose.candidates(seed_groups, sweep.get("stress"))
    chosen = [candidate for candidate in candidates if candidate.seed_group.name == sweep["chosen"]]
    return [trade_off.choice(candidates, candidate, sweep["max_drop"]) for candidate in chosen]


def _strength(folder: RunFolder) -> list[Section]:
    if not folder.strength.exists():
        return []
    record = read_versioned(folder.strength)
    parts: list[Part] = [
        f"The weights moved {record['strength']:g} times as far as training took them."
    ]
    if tried := record["tried"]:
        rows = [[f"{value:.2f}" for value in figures.values()] for figures in tried]
        parts += [
            Table([name.replace("_", " ") for name in tried[0]], rows, 0),
            "Each strength was tried on held-out training rows, and the lowest one within a point "
            "of the least cost was kept. The figures are in percent.",
        ]
    return [Section("The strength", parts, in_terminal=True)]


def _details(seed_groups: Sequence[SeedGroup]) -> list[Section]:
    """Every figure that no other section shows."""
    columns = [
        (seed_group.first.metrics(), seed_group.first.diagnostics()) for seed_group in seed_groups
    ]
    rows = []
    for split in columns[-1][0]:
        figures = [metrics[split] | diagnostics.get(split, {}) for metrics, diagnostics in columns]
        for name in figures[-1]:
            is_shown = name in (seed_groups[-1].metric(split), *FIGURES) or "/" in name
            if not (is_shown or name.startswith(("expert_", "prior", "inverted"))):
                rows.append(
                    [split, name, *(f"{f[name]:.2f}" if name in f else "" for f in figures)]
                )
    table = Table(
        ["split", "figure", *(seed_group.name for seed_group in seed_groups)], grouped(rows), 2
    )
    note = [f"{name} is {meaning}." for _, name, *_ in rows if (meaning := _MEANINGS.get(name))]
    return (
        [Section("Other figures", [table, *dict.fromkeys(note)], in_terminal=True)] if rows else []
    )


def _by_shortcut(seed_groups: Sequence[SeedGroup]) -> list[Section]:
    """For the sets that have no groups to show it."""
    rows = []
    for split in seed_groups[-1].scored_sets:
        outcomes = [seed_group.first.outcomes(split) for seed_group in seed_groups]
        if "groups" in outcomes[-1]:
            continue
        for side, title in ((True, "right"), (False, "wrong")):
            if chosen := [
                at for at, ok in enumerate(outcomes[-1].get("bias_is_right", ())) if ok == side
            ]:
                means = (100 * sum(o["score"][at] for at in chosen) / len(chosen) for o in outcomes)
                rows.append([split, title, f"{len(chosen):,}", *(f"{mean:.2f}" for mean in means)])
    table = Table(
        ["split", "shortcut", "examples", *(seed_group.name for seed_group in seed_groups)],
        grouped(rows),
        2,
    )
    title = "Where the shortcut is right, and where it is wrong"
    return (
        [Section(title, [table], in_terminal=bool(seed_groups[-1].settings.shortcuts))]
        if rows
        else []
    )


def _experts(diagnostics: Scores) -> list[Section]:
    """Vasko's table 5."""
    weights = {
        split: [f"{value:.3f}" for name, value in figures.items() if name.startswith("expert_")]
        for split, figures in diagnostics.items()
    }
    if not (count := max(map(len, weights.values()), default=0)):
        return []
    header = ["set", *(f"expert {number + 1}" for number in range(count))]
    table = Table(header, [[split, *row] for split, row in weights.items() if row])
    return [Section("Mean expert weights", [table], in_terminal=True)]


def analysis_sections(analysis: dict[str, Any]) -> list[Section]:
    """Vasko's table 6 and figures 4 and 5."""
    sets = analysis["sets"]
    counts = [
        [
            name,
            *(f"{n:,}" for n in [s["questions"], *(s["probes"][p]["candidates"] for p in _PROBES)]),
        ]
        for name, s in sets.items()
    ]
    series = {"whole input": [s["exact_match"] for s in sets.values()]} | {
        title: [s["probes"][probe]["exact_match"] for s in sets.values()]
        for probe, title in _PROBES.items()
    }
    scores = [[name, *(f"{v[at]:.1f}" for v in series.values())] for at, name in enumerate(sets)]
    candidates: list[Part] = [
        "A candidate has an answer in its nearest sentence, or has a question word.",
        Table(["set", "questions", *_PROBES.values()], counts),
    ]
    answered: list[Part] = [
        "In percent of all the set's questions. One that is no candidate counts as missed.",
        Table(["set", *series], scores),
        charts.bars("Exact match under each probe", list(sets), series, "exact match"),
    ]
    plot = charts.points(
        f"t-SNE of {analysis['states']}", {k: s["points"] for k, s in sets.items()}
    )
    return [
        Section("Candidates for each probe", candidates, in_terminal=True),
        Section("Exact match under each probe", answered, in_terminal=True),
        Section("How the model represents each set", [plot]),
    ]
