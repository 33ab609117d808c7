"""`bias`: a shortcut's out-of-fold predictions, for another framework's training loop."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import special

from debias_jax.auditing.tables import AuditedTable
from debias_jax.data import sources
from debias_jax.data.formats.columns import Columns
from debias_jax.errors import UserError
from debias_jax.shortcuts import specs
from debias_jax.shortcuts.cue_model import CueBias
from debias_jax.shortcuts.from_file import LOG_PROB, LOGIT_OFFSET
from debias_jax.shortcuts.strength import warn_of_extremes
from debias_jax.storage.files import DataFile
from debias_jax.storage.folders import claim_file
from debias_jax.tables.reading import read_records
from debias_jax.tables.writing import check_output, write_records
from debias_jax.text import normalize_name


def write_bias(
    source: str, columns: Columns, shortcuts: Sequence[str], output: Path, data_dir: Path | None
) -> int:
    """Writes each labelled row with what to add to its logits, and returns how many rows.

    For classes that is `log p(class | cues)` with the prior divided out, and for several labels
    each one's log-odds in the same way. Several shortcuts give their product.
    """
    if len(columns.text) > 2:
        raise UserError("Give --text one column or two.")
    parsed = [
        specs.parse_without_training(spec, specs.FOR_CLASSES, columns.text)
        for spec in dict.fromkeys(shortcuts)
    ]
    check_output(output)
    inputs = [sources.path_of(source), *(Path(file) for s in parsed for file in s.files)]
    claim_file(output, filter(None, inputs), _holds_bias)
    corpus = AuditedTable.read(source, None, columns, data_dir).corpus
    rows, labels = corpus.train, corpus.labels
    biases = [CueBias(shortcut).fit_predict(corpus)["train"] for shortcut in parsed]
    log_probs = special.log_softmax(np.sum(biases, axis=0), axis=-1)

    if corpus.splits["train"].label_names:
        gold_names, gold = labels, [[int(name in row.labels) for name in labels] for row in rows]
        prefix, values = LOGIT_OFFSET, log_probs[..., 0] - log_probs[..., 1]
    else:
        gold_names, gold = (str(columns.label),), [[row.label] for row in rows]
        prefix, values = LOG_PROB, log_probs
        classes = np.array([labels.index(row.label) for row in rows])
        for shortcut, bias in zip(parsed, biases, strict=True):
            warn_of_extremes(shortcut.spec, bias, classes)
    header = [columns.id or "id", *columns.text, *gold_names]
    added = dict(zip([prefix + label for label in labels], values.T.tolist(), strict=True))
    if len(set(map(normalize_name, [*header, *added]))) < len(header) + len(added):
        names = ", ".join([*header, *added])
        raise UserError(f"The output would have the columns {names}. Rename one.")
    records = [
        dict(zip(header, [row.id, *row.texts, *cells], strict=True))
        for row, cells in zip(rows, gold, strict=True)
    ]
    write_records(output, records, added, verbatim=True)
    return len(records)


def _holds_bias(file: DataFile) -> bool:
    """Whether a file is as this command leaves one. With a column added, it is the user's."""
    names = list(next(read_records(file, ["id"]), {}))
    added = [name for name in names if name.startswith((LOG_PROB, LOGIT_OFFSET))]
    if not added or names[-len(added) :] != added:
        return False
    label_columns = 1 if added[0].startswith(LOG_PROB) else len(added)
    return len(names) - len(added) - label_columns in (2, 3)  # An id, and one text or two.
