"""The section of an audit on the words that move a model more than the labels justify."""

from collections.abc import Mapping, Sequence
from typing import Any

from debias_jax.reports.document import Folded, Part, Section, Table, grouped

Record = Mapping[str, Any]

_IN_TABLE = 15
_MEANING = (
    "A cue's effect is how many points likelier it makes that answer, in short sentences from your "
    "rows, than a neutral word does. The labels justify as much as rows with the cue lean that way "
    "themselves, for no other reason. The excess is what is left, and it counts for less if few "
    "rows speak against the cue. Those few may be insults that the raters let pass, so read them "
    "before you train against it. A word of a built-in list is presumed neutral, so there it is "
    "the justified part that counts for less."
)


def leanings_section(leans_on: Sequence[Record], search: Record) -> Section:
    """`leans_on` and `search` are those of `audit.json`."""
    tried = f"{search['cues_tried']:,} words and phrases were tried, in {search['calls']:,} calls."
    if left_out := search["cues_left_out"]:
        tried += f" {left_out:,} of the rarest were not, and a higher --max_calls would reach them."
    title = "Words that move the model more than the labels justify"
    if not leans_on:
        return Section(title, [f"None was confirmed. {tried}"], in_terminal=True)
    rows = [
        [
            ", ".join([entry["cue"], *entry["related"]]),
            entry["towards"],
            entry["shortcut"],
            *(f"{entry[key]:.0f}" for key in ("excess", "effect", "justified")),
            f"{entry['rows']:,}",
        ]
        for entry in leans_on[:_IN_TABLE]
    ]
    header = ["cue", "towards", "--shortcut", "excess", "effect", "justified", "rows"]
    examples = [
        [entry["cue"], kind, row["id"], row["text"]]
        for entry in leans_on[:_IN_TABLE]
        for key, kind in (("edits", "an edit"), ("examples", f"not labelled {entry['towards']}"))
        for row in entry[key]
    ]
    parts: list[Part] = [
        Table(header, rows, 3),
        _MEANING,
        f"{tried} Of {search['finalists']} finalists, {len(leans_on)} cues were confirmed on "
        "sentences that had no part in choosing them.",
        Folded(
            "Edits that move the model most, and rows whose label says otherwise",
            Table(["cue", "", "id", "text"], grouped(examples), 4),
        ),
    ]
    return Section(title, parts, in_terminal=True)
