"""An export's model card, in Markdown. It holds no row of the data, and no absolute path."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from debias_jax.metrics.problems import positive_class
from debias_jax.reports import sections, verdict
from debias_jax.reports.document import Table
from debias_jax.reports.layouts import as_markdown, markdown
from debias_jax.runs.run_folder import RunFolder
from debias_jax.storage.migrations import read_versioned
from debias_jax.tasks.spans import SpanTask

_MOST_LABELS = 100
_FOLDERS = re.compile(r"(?<![^\s:=,“(])(?:\w+://|~?/|[A-Za-z]:\\)(?:[^/\\\n,]*[/\\])*")
"""What stands before a file's name in an absolute path or an address."""


def model_card(folder: RunFolder) -> str:
    """The README.md of a run's export."""
    record, reader = folder.record(), SpanTask().load(folder.assets)
    found = verdict.of_run(folder)
    parts = {
        "Verdict": _items(found.sentences if found else ["The run has no scores to judge it by."]),
        "Scores": _scores(folder),
        "Origin": _items(_origin(folder)),
        "Data": markdown(_data(record["inputs"])),
        "Shortcut": _items(_shortcuts(folder, reader)),
        "Thresholds": _thresholds(folder, reader),
        "Known limits": _items(_limits(folder)),
    }
    body = "".join(f"\n## {title}\n\n{text}" for title, text in parts.items() if text)
    return f"# Model card\n{body}"


def _scores(folder: RunFolder) -> str:
    """Each label's precision and recall on the set that the verdict judges."""
    labels = folder.record()["labels"]
    if not (folder.is_finished and (sets := verdict.sets_by_rank(folder))):
        return ""
    figures, names = folder.metrics()[sets[0]], ("precision", "recall")
    rows = [
        [
            label,
            *(f"{figures[k]:.1f}" if k in figures else "" for k in (f"{n}/{label}" for n in names)),
        ]
        for label in labels[:_MOST_LABELS]
        if f"recall/{label}" in figures
    ]
    return markdown(Table([f"label, on {sets[0]}", *names], rows)) if rows else ""


def _origin(folder: RunFolder) -> list[str]:
    settings, record = folder.settings(), folder.record()
    lines = [
        f"Model: {sections.model_name(settings)}.",
        f"Method: {sections.method_name(settings)}, with seed {settings.seed}.",
        f"Trained with debias_jax {record['versions']['debias_jax']}.",
    ]
    commits = (described.get("commit") for described in record["inputs"].values())
    lines += [f"The hub's commit: {commit}." for commit in commits if commit]
    if 0 < len(record["labels"]) <= _MOST_LABELS:
        lines.append(f"Labels: {', '.join(record['labels'])}.")
    return lines


def _data(inputs: Mapping[str, Mapping[str, Any]]) -> Table:
    rows = [
        [name, str(found.get("source", "")), found.get("sha256", ""), f"{found.get('rows', '')}"]
        for name, found in inputs.items()
    ]
    return Table(
        ["part", "source", "SHA-256", "rows"], [list(map(_no_folders, r)) for r in rows], 3
    )


def _shortcuts(folder: RunFolder, reader: SpanTask) -> list[str]:
    settings = folder.settings()
    biases = [name for name in (*settings.shortcuts, settings.bias) if name]
    if reader.bias_power:
        return [
            f"When it predicts, its probabilities are divided by those of {biases[0]}, to the "
            f"power {reader.bias_power:g}. Its weights were not trained against that."
        ]
    if settings.method in ("none", "original") or not biases:
        return ["It was trained against none."]
    return [f"It was trained against {name}." for name in biases]


def _thresholds(folder: RunFolder, reader: SpanTask) -> str:
    settings, labels = folder.settings(), folder.record()["labels"]
    if (threshold := reader.no_answer_threshold) is not None:
        rule = f"It gives no answer if the log-odds of that are above {threshold:.3f}."
        return _items([rule, "That threshold had the best F1 on held-out rows."])
    if not (folder.is_finished and folder.decision.exists()):
        return _items(["None was fitted, so the likeliest answer is given."])
    offsets = np.array(read_versioned(folder.decision)["offsets"])
    lines = [
        f"The {sections.decision_rule(settings)}",
        "The rule is part of the output layer, so take the model's answers as they are.",
    ]
    if settings.task == "multi_label":
        shifts = dict(zip(labels, offsets, strict=True))
    elif len(labels) == 2:
        place = positive_class(labels)
        shifts = {labels[place]: offsets[place] - offsets[1 - place]}
    else:
        rows = [[label, f"{offset:+.3f}"] for label, offset in zip(labels, offsets, strict=True)]
        return f"{_items(lines)}\n{markdown(Table(['class', 'added to its logit'], rows))}"
    header = [
        "label",
        "threshold on this model's probability",
        "on the probability before the rule",
    ]
    rows = [[label, "0.5", f"{scipy.special.expit(-shift):.4g}"] for label, shift in shifts.items()]
    return f"{_items(lines)}\n{markdown(Table(header, rows))}"


def _limits(folder: RunFolder) -> list[str]:
    settings = folder.settings()
    limits = ["It was scored only on the data above, and may lean on shortcuts that no one named."]
    if "transformer.encoder" in folder.record()["inputs"]:
        limits.append(f"It reads at most {settings.transformer.max_tokens} tokens at a time.")
    if folder.record()["labels"] and (settings.method != "none" or settings.has_decision_rule):
        limits.append("Its probabilities do not follow the labels' shares in the training data.")
    if settings.reader.abstains or settings.method == "divide_by_bias":
        limits.append(
            "Its rule for answering is in assets/reading_rule.json, which debias_jax applies and "
            "transformers does not. So the scores above do not hold in transformers."
        )
    if settings.is_generated:
        limits.append("The data is generated, so the scores only illustrate the method.")
    return limits


def _items(lines: list[str]) -> str:
    return "".join(f"- {as_markdown(_no_folders(line))}\n" for line in lines)


def _no_folders(text: str) -> str:
    return _FOLDERS.sub("", text)
