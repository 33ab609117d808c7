"""How often models flip on the stress sets, in the report of an audit, a run or a comparison."""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from debias_jax.metrics.comparison import leans
from debias_jax.reports.document import Folded, Marked, Part, Section, Table, grouped

Record = Mapping[str, Any]

_CAVEAT = (
    "A model leans on a shortcut if its edit flips more answers than the neutral edit does. An "
    "edit may also change the true label, and then a flip is right: read the examples."
)


def reliance_sections(
    stress_sets: Sequence[Record], not_editable: Sequence[str], models: Mapping[str, str]
) -> list[Section]:
    """`models` gives the name to show for each model's key in a stress set's record."""
    parts: list[Part] = []
    if stress_sets:
        parts += [_flips(stress_sets, models), _CAVEAT]
    if not_editable:
        parts.append(f"These have no words in the text to edit: {'; '.join(not_editable)}.")
    summary = Section(
        "What the model leans on: answers flipped, in percent", parts, in_terminal=True
    )
    return [summary, *(_details(entry, models) for entry in stress_sets)] if parts else []


def stress_set_table(stress_sets: Sequence[Record]) -> Table:
    rows = [[entry["spec"], entry["file"], f"{entry['rows']:,}"] for entry in stress_sets]
    return Table(["spec", "file", "rows"], rows, 2)


def _flips(stress_sets: Sequence[Record], models: Mapping[str, str]) -> Table:
    rows = [
        [
            entry["spec"],
            *([name] if len(models) > 1 else []),
            f"{entry['rows']:,}",
            *(f"{rate:.1f}" for rate in entry[key]["flips"].values()),
            "[{:+.1f}, {:+.1f}]".format(*entry[key]["excess_interval"]),
            "yes" if leans(entry[key]) else "no sign",
        ]
        for entry in stress_sets
        for key, name in models.items()
    ]
    words = ["spec", "model"] if len(models) > 1 else ["spec"]
    header = [*words, "rows", "its edit", "neutral edit", "difference, 95%", "leans on it"]
    return Table(header, grouped(rows), len(words))


def _details(entry: Record, models: Mapping[str, str]) -> Section:
    parts: list[Part] = [
        f"The edit: {entry['edit']}. The neutral edit: {entry['neutral_edit']}. The rows are in "
        f"{entry['file']}."
    ]
    if cues := entry.get("cues"):
        parts.append(f"It tries {cues} cue(s).")
    scores = [
        [name, *(f"{score:.1f}" for score in entry[key]["scores"].values())]
        for key, name in models.items()
        if entry[key]["scores"]
    ]
    if scores:
        parts.append("These scores take each row's label or answer to be unchanged.")
        parts.append(Table(["score", "original", "edited", "neutral"], scores))
    for key, name in models.items():
        if rows := list(map(_example, entry[key]["examples"])):
            table = Table(["id", "original", "answer", "edited", "answer"], rows, 5)
            parts.append(Folded(f"Rows that only the shortcut's edit flips ({name})", table))
    return Section(f"Editing {entry['spec']}", parts)


def _example(example: Record) -> list[str]:
    """With the words marked in which the two texts differ."""
    texts = example["original"], example["edited"]
    words = [list(re.finditer(r"\w+|\S", text)) for text in texts]
    old, new = ([word[0] for word in side] for side in words)
    matcher = difflib.SequenceMatcher(None, old, new)
    edits = [ends for kind, *ends in matcher.get_opcodes() if kind != "equal"]
    original = Marked(texts[0], [w.span() for a, b, _, _ in edits for w in words[0][a:b]])
    edited = Marked(texts[1], [w.span() for _, _, a, b in edits for w in words[1][a:b]])
    return [example["id"], original, example["answer"], edited, example["edited_answer"]]
