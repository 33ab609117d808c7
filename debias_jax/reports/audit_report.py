"""The report of an audit, from the record that `audit.json` holds."""

from typing import Any

from debias_jax.reports import charts
from debias_jax.reports.document import Part, Report, Section, Table

_CAUTION = (
    "A feature that predicts the label may be legitimate: 'excellent' really does mean a good "
    "review. It is a shortcut only if it will not hold where the model is used. You decide."
)


def audit_report(audit: dict[str, Any]) -> Report:
    found = audit["shortcuts"]
    facts = f"{audit['rows']:,} rows. Every figure is cross-validated, and in percent."
    if "majority_rate" in audit:
        facts += f" Always answering {audit['majority_label']} gets {audit['majority_rate']:.1f}."
    if "whole_text_accuracy" in audit:
        facts += f" A bag of the whole text's words gets {audit['whole_text_accuracy']:.1f}."
    summary: list[Part] = [facts]
    if found:
        series = {key: [shortcut[key] for shortcut in found] for key in ("accuracy", "baseline")}
        chart = charts.bars("Each shortcut alone", [s["spec"] for s in found], series, "accuracy")
        summary += [_ranking(found), _CAUTION, chart]
    else:
        summary.append("No shortcut that was tried beats its baseline. Others may exist.")
    parts = [Section("", summary, in_terminal=True), *_reliance(audit), *map(_details, found)]
    if rest := [[s["spec"], f"{s['accuracy']:.1f}"] for s in audit["not_found"]]:
        parts.append(
            Section("Tried, and no better than the baseline", [Table(["spec", "accuracy"], rest)])
        )
    return Report(f"Audit of {audit['source']}", parts)


def _ranking(found: list[dict[str, Any]]) -> Table:
    rows = [
        [
            shortcut["spec"],
            ", ".join(cue["token"] for cue in shortcut["tokens"][:4]),
            f"{shortcut['accuracy']:.1f}",
            "[{:.1f}, {:.1f}]".format(*shortcut["interval"]),
            f"{shortcut['accuracy'] - shortcut['baseline']:+.1f}",
        ]
        for shortcut in found
    ]
    return Table(["spec", "most telling", "accuracy", "95% interval", "gain"], rows, 2)


def _reliance(audit: dict[str, Any]) -> list[Section]:
    rows = [
        [shortcut["spec"]]
        + [
            f"{side['score']:.1f} of {side['rows']:,}" if side["rows"] else ""
            for side in shortcut["model"].values()
        ]
        for shortcut in audit["shortcuts"]
        if "model" in shortcut
    ]
    note = "A model that leans on a shortcut does worse where it is wrong, as on any harder rows."
    table = Table(["spec", "where it is right", "where it is wrong"], rows)
    return (
        [Section(f"The score of {audit['run']}", [table, note], in_terminal=True)] if rows else []
    )


def _details(shortcut: dict[str, Any]) -> Section:
    parts: list[Part] = []
    if "balanced_accuracy" in shortcut:
        parts.append(
            f"Averaged over the classes, its accuracy is {shortcut['balanced_accuracy']:.1f}."
        )
    if shortcut["also"]:
        parts.append(f"These make much the same predictions: {'; '.join(shortcut['also'])}.")
    if cues := shortcut["tokens"]:
        rows = [
            [c["token"], c["in"], c["label"], f"{c['rows']:,}", f"{c['share']:.1f}"] for c in cues
        ]
        parts.append(Table(["cue", "in", "points to", "rows", "% with that label"], rows, 3))
    header = ["id", "text", "gold", "shortcut"]
    parts.append(Table(header, [[row[key] for key in header] for row in shortcut["examples"]], 4))
    return Section(shortcut["spec"], parts)
