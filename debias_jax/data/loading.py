"""Reads a source of any kind of example, and says what was done to its rows."""

import contextlib
import contextvars
import dataclasses
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from debias_jax.data import changing_priors, generated, sources
from debias_jax.data.catalogue import CATALOGUE
from debias_jax.data.examples import QAExample, Split, VisualExample
from debias_jax.data.formats import easy_vqa, labelled_text, questions, vqa
from debias_jax.data.formats.columns import Columns, rejoin
from debias_jax.errors import UserError
from debias_jax.metrics.squad import UNANSWERABLE
from debias_jax.progress import silenced
from debias_jax.storage.files import DataFile, digest_rows, hash_to_unit_interval
from debias_jax.tables import reading

_log = logging.getLogger(__name__)

_USUAL_COLUMNS = Columns()


@dataclasses.dataclass(frozen=True)
class Request:
    """All that decides what a whole source is read as."""

    source: str
    data_dir: Path | None
    name: str
    labelled: bool
    columns: Columns

    def locate(self, like: str | None = None) -> DataFile:
        return sources.locate(self.source, self.data_dir, like=like, encoding=self.columns.encoding)


Reader = Callable[[Request], Split]

_parsed: contextvars.ContextVar[dict[tuple[Reader, Request], Split] | None] = (
    contextvars.ContextVar("parsed", default=None)
)


@contextlib.contextmanager
def parsed_once() -> Iterator[None]:
    """A block in which a source is parsed and remarked on once, however many runs read it."""
    earlier = _parsed.get()
    token = _parsed.set({} if earlier is None else earlier)
    try:
        yield
    finally:
        _parsed.reset(token)


def read_split(
    reader: Reader,
    source: str,
    data_dir: Path | None,
    *,
    name: str = "",
    labelled: bool = True,
    columns: Columns = _USUAL_COLUMNS,
    unanswerable: bool = False,
) -> Split:
    """A source's examples, or those of the share or the side that it names.

    Args:
        name: The split's role, which picks the file out of MNLI's archive.
        unanswerable: Keeps the questions that have no answer, as a set to be scored must.
    """
    whole, share, side = parsed = sources.parse(source)
    split = _read_whole(reader, Request(whole, data_dir, name, labelled, columns))
    if not unanswerable and (lacking := unanswerable_in(split)):
        split.drop([example.id for example in lacking], "unanswerable question(s) skipped")
    split.sha256 = split.sha256 or digest_rows(split.examples)
    if side:
        if not (labelled and all(isinstance(e, VisualExample) for e in split.examples)):
            raise UserError(f"{source}: only annotated visual questions can be re-split.")
        split.examples = changing_priors.resplit(split.examples)[side]
    if share:
        inside = [parsed.includes(example.context) for example in split.examples]
        split.examples = [e for e, keep in zip(split.examples, inside, strict=True) if keep]
        split.records = [
            record for record, keep in zip(split.records, inside, strict=False) if keep
        ]
        split.typed_records = split.typed_records and split.typed_records.filter(inside)
    split.source = source.replace(whole, split.source)
    if not split.examples:
        raise UserError(f"{split.source}: it has no usable examples. Check the file.")
    return split


def unanswerable_in(split: Split) -> list[QAExample]:
    """The questions that have no answer."""
    return [e for e in split.examples if isinstance(e, QAExample) and e.accepted == UNANSWERABLE]


def with_whole_names(columns: Columns, source: str) -> Columns:
    """Mends a list of text columns that was cut at a comma inside one of their names."""
    if len(columns.text) < 2 or not sources.path_of(source):
        return columns._replace(text=rejoin(columns.text, ()))
    file = sources.locate(
        sources.parse(source).whole, None, like="mnli:train", encoding=columns.encoding
    )
    with silenced():
        header = next(reading.read_records(file, [*columns.expected, ",".join(columns.text)]), {})
    return columns._replace(text=rejoin(columns.text, header))


def read_questions(request: Request) -> Split:
    if request.source.startswith("generated:"):
        return generated.generate("spans", request.source)
    if request.source.startswith("tfds:"):
        records = sources.tfds_records(request.source)
        return questions.from_squad(records, request.source, labelled=request.labelled)
    file = request.locate()
    split = questions.read(file, labelled=request.labelled)
    return dataclasses.replace(split, sha256=file.sha256())


def read_labelled_text(request: Request) -> Split:
    """The `Reader` of texts to classify, with one class or several labels to a row."""
    source = request.source
    if source.startswith("generated:"):
        return generated.generate("classification", source)
    if source.startswith("tfds:"):
        records = sources.tfds_records(source)
        return labelled_text.from_records(
            records, source, request.columns, labelled=request.labelled, allow_missing_text=True
        )
    file = request.locate(like=f"mnli:{request.name}")
    split = labelled_text.read(file, request.columns, labelled=request.labelled)
    return dataclasses.replace(split, sha256=file.sha256())


def read_visual_questions(request: Request) -> Split:
    if request.source.startswith("generated:"):
        split = generated.generate("vqa", request.source)
    elif request.source == easy_vqa.QUESTIONS:
        split = easy_vqa.read()
    else:
        split = vqa.read(request.locate(), labelled=request.labelled)
    split.sha256 = split.sha256 or digest_rows(split.examples)  # Before types are added.
    if request.labelled and not all(example.question_type for example in split.examples):
        with sources.locate("vqa:question_types", request.data_dir).open_text() as lines:
            split.examples = vqa.with_types(split.examples, [line.strip() for line in lines])
    return split


def _read_whole(reader: Reader, request: Request) -> Split:
    """The whole source, as a copy that the caller may change."""
    parsed = _parsed.get()
    if parsed is None:
        return _parse(reader, request)
    if (reader, request) not in parsed:
        parsed[reader, request] = _parse(reader, request)
    split = parsed[reader, request]
    return dataclasses.replace(split, examples=list(split.examples), remarks=dict(split.remarks))


def _parse(reader: Reader, request: Request) -> Split:
    split = reader(request)
    for line in split.describe_remarks():
        _log.warning("%s", line)
    entry = CATALOGUE.get(request.source)
    if entry and entry.rows and entry.rows != len(split.examples):
        counts = f"{len(split.examples):,} examples, and the published set has {entry.rows:,}"
        _log.warning("%s has %s.", split.source, counts)
        if entry.sampled:
            _log.warning("A sample of at most %d stands in for the published set.", entry.rows)
            split.examples.sort(key=lambda example: hash_to_unit_interval(example.id))
            del split.examples[entry.rows :]
    return split
