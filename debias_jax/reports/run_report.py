"""The report of one run, beside its plain baseline if it has one."""

from collections.abc import Sequence
from typing import Any

from debias_jax.reports import charts, class_sections, reliance, sections, trade_off
from debias_jax.reports.document import Part, Report, Section, Table, grouped
from debias_jax.reports.verdict import verdict
from debias_jax.runs.evaluation import ENSEMBLE_SCORE
from debias_jax.runs.run_folder import RunFolder, Scores, read_versioned
from debias_jax.sweeps import choose
from debias_jax.sweeps.compare import SeedGroup, compare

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
    settings, choice = folder.settings(), _choice(folder)
    name = settings.method.rpartition(":")[2]
    arm = SeedGroup.of(f"{name}, unsolved only" if settings.train.only_unsolved else name, [folder])
    plain = SeedGroup.of("none", [folder.baseline]) if folder.baseline.is_finished else None
    arms = [plain, arm] if plain else [arm]
    linear = folder.linear.metrics() if folder.linear.is_finished else None
    parts = verdict(arm, plain, linear) if folder.metrics() else []
    parts += [*sections.warnings([arm]), sections.setting(arm)]
    if folder.metrics():
        results = compare(arms)
        scores = sections.results_table(results), sections.results_note(results, tuned=bool(choice))
        cells = class_sections.cells(arms, linear)
        parts += [*class_sections.summary(arms, linear), *cells]
        parts += [Section("The main model alone, in percent", scores, in_terminal=True), *choice]
        parts += [*class_sections.confusion(arms), *_details(arms)]
        parts += [*([] if cells else _by_shortcut(arms)), *trade_off.scores(results)]
    parts += reliance.before_and_after(folder)
    parts += (
        sections.training_curves(arms) + sections.gate(arm) + sections.fixed_and_broken(arm, plain)
    )
    parts += _experts(folder.diagnostics())
    if folder.analysis.exists():
        parts += analysis_sections(read_versioned(folder.analysis))
    title = ", ".join(filter(None, [settings.name, settings.variant, f"seed {settings.seed}"]))
    return Report(title, parts)


def _choice(folder: RunFolder) -> list[Section]:
    if not (folder.candidates / "sweep.json").exists():
        return []
    sweep = read_versioned(folder.candidates / "sweep.json")
    arms = [
        SeedGroup.of(name, [RunFolder.in_sweep(folder.candidates, name, seed) for seed in seeds])
        for name, seeds in sweep["finished"].items()
    ]
    candidates, limit = choose.candidates(arms, sweep.get("stress")), sweep["max_drop"]
    return [trade_off.choice(candidates, choose.choose(candidates, limit), limit)]


def _details(arms: Sequence[SeedGroup]) -> list[Section]:
    """Every figure that no other section shows."""
    columns = [(arm.first.metrics(), arm.first.diagnostics()) for arm in arms]
    rows = []
    for split in columns[-1][0]:
        figures = [metrics[split] | diagnostics.get(split, {}) for metrics, diagnostics in columns]
        for name in figures[-1]:
            is_shown = name in (arms[-1].metric(split), *class_sections.FIGURES) or "/" in name
            if not (is_shown or name.startswith(("expert_", "prior", "inverted"))):
                rows.append(
                    [split, name, *(f"{f[name]:.2f}" if name in f else "" for f in figures)]
                )
    table = Table(["split", "figure", *(arm.name for arm in arms)], grouped(rows), 2)
    note = [f"{name} is {meaning}." for _, name, *_ in rows if (meaning := _MEANINGS.get(name))]
    return (
        [Section("Other figures", [table, *dict.fromkeys(note)], in_terminal=True)] if rows else []
    )


def _by_shortcut(arms: Sequence[SeedGroup]) -> list[Section]:
    rows = []
    for split in arms[-1].scored_sets:
        outcomes = [arm.first.outcomes(split) for arm in arms]
        for side, title in ((True, "right"), (False, "wrong")):
            if chosen := [
                at for at, ok in enumerate(outcomes[-1].get("bias_is_right", ())) if ok == side
            ]:
                means = (100 * sum(o["score"][at] for at in chosen) / len(chosen) for o in outcomes)
                rows.append([split, title, f"{len(chosen):,}", *(f"{mean:.2f}" for mean in means)])
    table = Table(["split", "shortcut", "examples", *(arm.name for arm in arms)], grouped(rows), 2)
    title = "Where the shortcut is right, and where it is wrong"
    return [Section(title, [table], in_terminal=bool(arms[-1].settings.shortcuts))] if rows else []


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
