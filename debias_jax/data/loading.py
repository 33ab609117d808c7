"""Reads a source of either task, and says what was done to its rows."""

import logging
from pathlib import Path

from debias_jax.data import generated, nli, sources, squad, tfds_records
from debias_jax.data.catalogue import CATALOGUE
from debias_jax.data.examples import Split
from debias_jax.data.files import digest
from debias_jax.errors import UserError

_log = logging.getLogger(__name__)


def read_split(
    task: str, source: str, data_dir: Path | None, *, name: str = "", labelled: bool = True
) -> Split:
    """`name` is the split's role, which picks the file out of MNLI's archive."""
    reader = squad if task == "spans" else nli
    split: Split
    if source.startswith("generated:"):
        split = generated.generate(task, source)
    elif source.startswith("tfds:"):
        split = reader.from_records(tfds_records.read_records(source), source, labelled=labelled)
    else:
        file = sources.locate(source, data_dir, like=f"mnli:{name}")
        split = reader.read(file, labelled=labelled)
        split.sha256 = file.sha256()
    split.sha256 = split.sha256 or digest(split.examples)

    for line in split.describe_remarks():
        _log.warning("%s", line)
    if not split.examples:
        raise UserError(f"{split.source}: it has no usable examples. Check the file.")
    published = CATALOGUE[source].rows if source in CATALOGUE else None
    if published and published != len(split.examples):
        counts = f"{len(split.examples):,} examples, and the published set has {published:,}"
        _log.warning("%s has %s.", split.source, counts)
    return split
