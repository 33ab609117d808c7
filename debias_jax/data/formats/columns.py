"""Which columns of a table hold its texts, its label and its id."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from debias_jax.errors import UserError, suggest
from debias_jax.tables.cells import Record
from debias_jax.text import list_some, normalize_name

ID_COLUMNS = ("pairid", "id", "idx", "index")
PAIR_COLUMNS = [("sentence1", "sentence2"), ("premise", "hypothesis")]
_TEXT_COLUMNS = [*PAIR_COLUMNS, ("text",), ("sentence",)]
# Not label1 to label5, nor annotator_labels: those are single annotators' votes.
_LABEL_COLUMNS = ("gold_label", "label")
_ROWS_TO_SEARCH = 100_000
_MOST_SHOWN = 30
_LOOKS_LIKE_NO_CLASS = re.compile(r"[-\[]|0[.,]\d")


class Columns(NamedTuple):
    """How to read a table. Columns that are not given are found by the usual names."""

    text: tuple[str, ...] = ()
    label: str | None = None
    """One column, or several columns of flags with commas between their names."""
    id: str | None = None
    others: tuple[str, ...] | None = ()
    """The columns kept beside each example, if the table has them. None keeps all but the id."""
    encoding: str | None = None
    """The encoding of the file's text, if it is not to be guessed."""
    classes: tuple[str, ...] = ()
    """A trained model's classes that would otherwise not be read as classes, such as -1 or 0.5."""
    multi_label: bool = False
    """Whether even one column of flags or of single names is read as several labels are."""

    def keeping(self, labels: Iterable[str]) -> "Columns":
        """A copy of the columns, for a model with these classes."""
        return self._replace(classes=tuple(filter(_LOOKS_LIKE_NO_CLASS.match, labels)))

    @property
    def is_nli(self) -> bool:
        return tuple(map(normalize_name, self.text)) == ("premise", "hypothesis")

    @property
    def expected(self) -> list[str]:
        """The names to look for in a header."""
        labels = (self.label, *self.label.split(",")) if self.label else _LABEL_COLUMNS
        return [*(self.text or itertools.chain(*_TEXT_COLUMNS)), *filter(str.strip, labels)]

    def label_columns(self, header: Collection[str]) -> tuple[str, ...]:
        """The label columns, as `label` spells them. `header` holds normalised names.

        A comma parts two names, unless the header has a name with that comma in it.
        """
        if not self.label:
            return tuple(name for name in _LABEL_COLUMNS if name in header)[:1]
        parts = self.label.split(",")
        names: dict[str, str] = {}
        while parts:
            ends = range(len(parts), 0, -1)
            end = next((n for n in ends if normalize_name(",".join(parts[:n])) in header), 1)
            if name := ",".join(parts[:end]).strip():
                names.setdefault(normalize_name(name), name)
            del parts[:end]
        return tuple(names.values())


def find(
    records: Iterable[Record], wanted: Columns, source: str, *, labelled: bool
) -> tuple[Columns, Collection[str], Iterator[Record]]:
    """The wanted columns and all columns, by normalised name, and the records again.

    A row of JSON may leave a key out, so rows are read until every column has been seen.
    """
    records = iter(records)
    head = []
    names: dict[str, None] = {}
    failure = None
    for record in itertools.islice(records, _ROWS_TO_SEARCH):
        head.append(record)
        if failure and record.keys() <= names.keys():
            continue
        names |= dict.fromkeys(record)
        try:
            found = _match(list(names), wanted, source, labelled)
            return found, set(map(normalize_name, names)), itertools.chain(head, records)
        except UserError as error:
            failure = error
    if failure:
        raise failure
    return wanted, (), records


def rejoin(parts: Sequence[str], header: Collection[str]) -> tuple[str, ...]:
    """The columns that `--text` names, if it was cut at a comma that is part of a name."""

    def pieces(name: str) -> tuple[str, ...]:
        return tuple(filter(None, (normalize_name(piece).strip('"') for piece in name.split(","))))

    plain = tuple(filter(None, map(str.strip, parts)))
    if 0 < len(plain) <= 2 and set(map(normalize_name, plain)) <= set(map(normalize_name, header)):
        return plain
    known = {pieces(name): name for name in header}
    given = pieces(",".join(parts))
    cuts = [[given], *([given[:at], given[at:]] for at in range(1, len(given)))]
    whole = next((cut for cut in cuts if all(name in known for name in cut)), None)
    return tuple(known[name] for name in whole) if whole else plain


def _match(names: list[str], wanted: Columns, source: str, labelled: bool) -> Columns:
    header = list(map(normalize_name, names))
    listed = f"Its columns are: {list_some(names, _MOST_SHOWN)}."
    labels = wanted.label_columns(header) if labelled else ()
    for name in filter(None, (*wanted.text, *labels, wanted.id if labelled else None)):
        if normalize_name(name) not in header:
            raise UserError(
                f"{source}: there is no column {name}. {_remedy(name, names, labelled)}"
            )

    def first(choices: Iterable[str]) -> str | None:
        return next((name for name in map(normalize_name, choices) if name in header), None)

    usual = next((choice for choice in _TEXT_COLUMNS if set(choice) <= set(header)), ())
    if not (text := tuple(map(normalize_name, wanted.text)) or usual):
        choices = "; ".join(" and ".join(choice) for choice in _TEXT_COLUMNS)
        raise UserError(
            f"{source}: no text column. Give --text (in a config, table.text), or name them one "
            f"of: {choices}. {listed}"
        )
    labels = tuple(map(normalize_name, labels))
    if labelled and not labels:
        raise UserError(
            f"{source}: no label column. Give --label (in a config, table.label), or name it "
            f"gold_label or label. {listed}"
        )
    if both := [name for name in labels if name in text]:
        raise UserError(f"{source}: {both[0]} cannot be both the label and a text. Choose another.")
    if repeated := [name for name in (*text, *labels) if header.count(name) > 1]:
        raise UserError(f"{source}: two columns are named {repeated[0]}. Rename one.")
    others = None if wanted.others is None else tuple(map(normalize_name, wanted.others))
    row_id = first([wanted.id] if wanted.id else ID_COLUMNS)
    return wanted._replace(text=text, label=",".join(labels) or None, id=row_id, others=others)


def _remedy(name: str, names: list[str], labelled: bool) -> str:
    if (remedy := suggest(name, names)).startswith("Did you mean"):
        return remedy
    remedy = f"Its first row has: {list_some([other[:60] for other in names], _MOST_SHOWN)}."
    if not labelled:
        return f"{remedy} Give it a header with the training data's names."
    return (
        f"{remedy} If that is not a header, name the columns by their place, as in "
        "--text=column_2 --label=column_1."
    )


def task_of(columns: Columns) -> str:
    """The task that these columns imply."""
    if bool(columns.text) != bool(columns.label) or len(columns.text) > 2:
        raise UserError(
            "Give --label, and --text with one or two columns. For questions, give neither."
        )
    return "classification" if columns.text else "spans"
