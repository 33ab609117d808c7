"""The report of an audit, from the record that `audit.json` holds."""

from typing import Any

from debias_jax.metrics.comparison import leans
from debias_jax.reports import charts
from debias_jax.reports.document import Folded, Part, Report, Section, Table, grouped
from debias_jax.reports.leanings import leanings_section
from debias_jax.reports.reliance import reliance_sections, stress_set_table

Record = dict[str, Any]

_CAUTION = (
    "A feature that predicts the label may be real signal, as 'excellent' is in a review, "
    "and training against it does harm. It is a shortcut only if it will not hold where the model "
    "is used. To check that, give --test a labelled file from there."
)
_VERDICTS = "A cue holds if it keeps half of its strength, and breaks if it clearly does not."
_GAP = (
    "A model that leans on a shortcut does worse where the shortcut is wrong. Those rows may also "
    "be harder, so a gap is no proof."
)
_CHOSEN = "The test file chose them, so judge the model that you then train on other rows."
_CUES_IN_SUMMARY = 4


def audit_report(audit: Record) -> Report:
    found = [shortcut for shortcut in audit["shortcuts"] if not shortcut["copies_label"]]
    sections = [Section("", _summary(audit, found), in_terminal=True)]
    if "leans_on" in audit and "model_constant" not in audit:
        sections = [
            leanings_section(audit["leans_on"], audit["search"]),
            sections[0]._replace(title="What predicts the label in the file"),
        ]
    if audit["test"] and found:
        sections.append(Section(f"In {audit['test']}", _in_test(found), in_terminal=True))
    if audit["run"]:
        sections.append(
            Section(f"The model: {audit['run']}", _model(audit, found), in_terminal=True)
        )
    stress_sets = audit["stress_sets"]
    if any("model" in entry for entry in stress_sets) and "model_constant" not in audit:
        sections += reliance_sections(stress_sets, audit["not_editable"], {"model": audit["run"]})
    elif stress_sets:
        note = "These are rows with a shortcut edited, on which audit counts a model's flips."
        sections.append(Section("Stress sets", [note, stress_set_table(stress_sets)]))
    if audit["test"]:
        sections.append(Section("What to train against", _advice(audit), in_terminal=True))
    sections += map(_details, found)
    if rest := audit["not_found"]:
        names = [name for name in rest[0] if name.endswith("accuracy")]
        rows = [[_name(trial), *(f"{trial[name]:.1f}" for name in names)] for trial in rest]
        table = Table(["spec", *map(_spoken, names)], rows)
        sections.append(Section("Tried, and no better than the baseline", [table]))
    return Report(f"Audit of {audit['source']}", sections)


def _headline(audit: Record) -> list[Part]:
    """What the model leans on, if one was given edited rows."""
    measured = {e["spec"]: e["model"] for e in audit["stress_sets"] if "model" in e}
    if not measured or "model_constant" in audit:
        return []
    faults = [
        f"{spec} ({found['flips']['edited']:.0f}% of its answers flip)"
        for spec, found in measured.items()
        if leans(found)
    ]
    if not faults:
        return ["No stress set's edit flips the model more than a neutral edit does."]
    return [f"The model uses {'; '.join(faults)}. Some of that may be real signal."]


def _summary(audit: Record, found: list[Record]) -> list[Part]:
    facts = f"{audit['rows']:,} rows. Every figure is cross-validated, and in percent."
    if "majority_rate" in audit:
        facts += f" Always answering {audit['majority_label']} gets {audit['majority_rate']:.1f}."
    if "whole_text_accuracy" in audit:
        facts += f" A bag of the whole text's words gets {audit['whole_text_accuracy']:.1f}"
        facts += f", and a balanced accuracy of {audit['whole_text_balanced_accuracy']:.1f}."
    if shared := audit.get("test_rows_in_train"):
        facts += f" {shared:,} row(s) of {audit['test']} are in this file too, and are left out."
    parts: list[Part] = [*_headline(audit), facts, *_labels(audit.get("labels", {}))]
    if found:
        gains = {"gain": [shortcut["qualified_by"]["gain"] for shortcut in found]}
        chart = charts.bars("Each shortcut alone", list(map(_name, found)), gains, "points gained")
        parts += [*_rankings(found), *([] if audit["test"] else [_CAUTION]), chart]
    else:
        parts.append("No shortcut that was tried beats its baseline. Others may exist.")
    parts += [
        f"{_name(shortcut)} is a copy of the label, and gets {shortcut['accuracy']:.1f}. "
        "Training against it would leave nothing to learn."
        for shortcut in audit["shortcuts"]
        if shortcut["copies_label"]
    ]
    return parts + [
        f"{_name(trial)} gets {trial['accuracy']:.1f}, and does not beat its baseline beyond noise."
        for trial in audit["not_found"]
        if trial["given_by_user"]
    ]


def _labels(labels: Record) -> list[Part]:
    """A table of several labels, each of which is audited as a choice between two classes."""
    rows = [
        [label, f"{facts['rows']:,}", f"{facts['majority_rate']:.1f}"]
        for label, facts in labels.items()
    ]
    parts: list[Part] = [Table(["label", "rows with it", "majority rate"], rows)] if rows else []
    if rare := [label for label, facts in labels.items() if facts["too_rare"]]:
        parts.append(f"Too few rows have these labels, or lack them, to audit: {', '.join(rare)}.")
    return parts


def _rankings(found: list[Record]) -> list[Table]:
    """A table for each figure that qualified a finding."""
    rows: dict[str, list[list[str]]] = {}
    for shortcut in found:
        figure = shortcut["qualified_by"]
        rows.setdefault(figure["figure"], []).append(
            [
                _name(shortcut),
                ", ".join(cue["token"] for cue in shortcut["tokens"][:_CUES_IN_SUMMARY]),
                f"{shortcut[figure['figure']]:.1f}",
                "[{:.1f}, {:.1f}]".format(*figure["interval"]),
                f"{figure['gain']:+.1f}",
            ]
        )
    return [
        Table(["spec", "most telling", _spoken(name), "95% interval", "gain"], ranked, 2)
        for name, ranked in rows.items()
    ]


def _in_test(found: list[Record]) -> list[Part]:
    whole, cues = [], []
    for shortcut in found:
        spec = _name(shortcut)
        test = shortcut["test"]
        gains = (test["train_gain"], test["test_gain"])
        whole.append([spec, test["verdict"], *("" if g is None else f"{g:+.1f}" for g in gains)])
        by_verdict: dict[str, list[str]] = {}
        for cue in (cue for cue in shortcut["tokens"] if "test" in cue):
            by_verdict.setdefault(cue["test"]["verdict"], []).append(cue["token"])
        cues += [[spec, verdict, ", ".join(tokens)] for verdict, tokens in by_verdict.items()]
    figure = _spoken(found[0]["test"]["figure"])
    parts: list[Part] = [Table(["spec", "verdict", f"gain in {figure}", "gain there"], whole, 2)]
    parts += [Table(["spec", "verdict", "cues"], grouped(cues), 3)] if cues else []
    return [*parts, _VERDICTS]


def _advice(audit: Record) -> list[Part]:
    recommended, breaking = audit["recommended"], audit["breaking"]
    parts: list[Part] = []
    if recommended:
        parts += [f"Worth training against: {'; '.join(recommended)}", _CHOSEN]
    elif not breaking:
        parts.append("No cue breaks, so none is worth training against.")
    if unused := [spec for spec in breaking if spec not in recommended]:
        parts.append(
            f"These break, but nothing shows that the model uses them: {'; '.join(unused)}"
        )
    measured = (entry for entry in audit["stress_sets"] if "model" in entry)
    flipping = (entry["spec"] for entry in measured if entry["model"]["excess_interval"][0] > 0)
    if signal := [spec for spec in flipping if spec not in recommended]:
        parts.append(
            f"The model uses these, but {audit['test']} does not show that they break, so they "
            f"may be real signal: {'; '.join(signal)}"
        )
    return parts


def _model(audit: Record, found: list[Record]) -> list[Part]:
    parts: list[Part] = []
    if "model_constant" in audit:
        parts.append(
            f"The model is constant: it answers {audit['model_constant'] or 'no label'} to every "
            "text that it was given. Check how it was trained, and how it is called."
        )
    if problem := audit.get("model_labels_problem"):
        first, *choices = problem.splitlines()
        cause = "It has no score, and no words were searched for, since its labels do not match."
        parts += [f"{cause} {first}", *choices]
    else:
        parts += _scores(audit, found)
    if shares := audit.get("model_abstains"):
        parts.append(
            f"It gives no answer to {shares['answerable']:.1f}% of the questions that have one, "
            f"and to {shares['unanswerable']:.1f}% of those that have none."
        )
    rows = audit.get("model_rows", {})
    if rows.get("seen"):
        parts.append(
            f"It was trained on or chosen by {rows['seen']:,} row(s) of {rows['source']}, which "
            "are left out."
        )
    if rows.get("truncated"):
        parts.append(
            f"{rows['truncated']:,} of the {rows['asked']:,} texts "
            f"({rows['truncated'] / rows['asked']:.1%}) are cut at its token limit."
        )
    return parts


def _scores(audit: Record, found: list[Record]) -> list[Part]:
    overall = audit["model_score"]
    metric = "accuracy" if "majority_rate" in audit else "F1"
    if "labels" in overall:
        metric = "share of rows with every label right"
    rows_named = "answerable questions" if audit.get("model_abstains") else "rows"
    where = f"on {overall['rows']:,} {rows_named} of {overall['source']}"
    facts = f"Its {metric} is {overall['score']:.1f} {where}."
    if renamed := audit["model_labels"]:
        facts += f" Its labels are read as {', '.join(map(' = '.join, renamed.items()))}."
    parts: list[Part] = [facts]
    if by_label := overall.get("labels"):
        parts.append(Table(["label", "accuracy"], [[k, f"{v:.1f}"] for k, v in by_label.items()]))
    rows = [
        [_name(shortcut), side.removeprefix("where_"), f"{part['rows']:,}", f"{part['score']:.1f}"]
        for shortcut in found
        for side, part in shortcut["model"].items()
        if part["rows"]
    ]
    table = Table(["spec", "where it is", "rows", "the model's score"], grouped(rows), 2)
    return [*parts, table, _GAP] if rows else parts


def _details(shortcut: Record) -> Section:
    parts: list[Part] = []
    if "balanced_accuracy" in shortcut:
        parts.append(
            f"Its accuracy is {shortcut['accuracy']:.1f}, and averaged over the classes, "
            f"{shortcut['balanced_accuracy']:.1f}."
        )
    if shortcut["also"]:
        parts.append(f"These make much the same predictions: {'; '.join(shortcut['also'])}.")
    if cues := shortcut["tokens"]:
        header = ["cue", "in", "points to", "rows", "% with that label"]
        header += ["rows in test", "% there", "verdict"] if "test" in cues[0] else []
        parts.append(Table(header, list(map(_cue_row, cues)), 3))
    header = ["id", "text", "gold", "shortcut"]
    table = Table(header, [[row[key] for key in header] for row in shortcut["examples"]], 4)
    parts.append(Folded("The rows that it is surest of, where it is right and wrong", table))
    return Section(_name(shortcut), parts)


def _cue_row(cue: Record) -> list[str]:
    row = [cue["token"], cue["in"], cue["label"], f"{cue['rows']:,}", f"{cue['share']:.1f}"]
    if test := cue.get("test"):
        row += [
            f"{test['rows']:,}",
            f"{test['share']:.1f}" if test["rows"] else "",
            test["verdict"],
        ]
    return row


def _name(trial: Record) -> str:
    """A trial's spec, with its label if there are several."""
    return f"{trial['spec']} (for {trial['label']})" if "label" in trial else trial["spec"]


def _spoken(name: str) -> str:
    return name.replace("_", " ")
