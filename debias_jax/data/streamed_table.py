"""A table of texts that is read again at each pass, so that it never has to fit in memory."""

import dataclasses
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from debias_jax.data import sources
from debias_jax.data.examples import Split, TextExample
from debias_jax.data.formats import labelled_text
from debias_jax.data.formats.columns import Columns
from debias_jax.errors import UserError
from debias_jax.progress import silenced
from debias_jax.storage.files import DataFile
from debias_jax.tables import reading
from debias_jax.tables.cells import Record

_log = logging.getLogger(__name__)

_ROWS_OF_A_PIECE, _CHARACTERS_OF_A_PIECE = 20_000, 4_000_000


@dataclasses.dataclass(frozen=True)
class StreamedTable:
    """The rows of a path, or of a share of one, without their labels. Iterating gives records."""

    source: str
    file: DataFile
    columns: Columns
    stamps: list[object]
    """Of its files at the start. Passes are joined by position, so no file may change."""

    @classmethod
    def at(cls, source: str, data_dir: Path | None, columns: Columns) -> "StreamedTable":
        whole = sources.parse(source).whole
        file = sources.locate(whole, data_dir, like="mnli:dev", encoding=columns.encoding)
        return cls(source, file, columns, _stamps(file))

    def __iter__(self) -> Iterator[Record]:
        return (record for piece in self.pieces() for record in piece.records)

    def pieces(self) -> Iterator[Split[TextExample]]:
        """The rows in order, a bounded number at a time. Only `count` remarks on them."""
        rows = self._rows()
        while True:
            with silenced():
                piece = self._next_piece(rows)
            if _stamps(self.file) != self.stamps:
                raise UserError(
                    f"{self.file} changed while it was being read. Give a copy that stays as it is."
                )
            if not piece.examples:
                return
            yield piece

    def count(self) -> int:
        """Reads every row, and so refuses a file that cannot be read whole."""
        count, remarked = 0, Split[TextExample](self.source)
        for example, _ in self._rows():
            count += 1
            if not all(text.strip() for text in example.texts):
                remarked.remark(labelled_text.EMPTY_TEXT, example.id)
        if not count:
            raise UserError(f"{self.source}: it has no usable examples. Check the file.")
        for line in remarked.describe_remarks():
            _log.warning("%s", line)
        return count

    def typed_records(self) -> Any:
        """The rows as an Arrow table, if the file is one."""
        if (table := reading.read_typed(self.file)) is None:
            return None
        includes, rows = sources.parse(self.source).includes, self._every_row()
        return table.filter([includes(example.context) for example, _ in rows])

    def _every_row(self) -> Iterator[tuple[TextExample, Record]]:
        return labelled_text.stream(self.file, self.columns)

    def _rows(self) -> Iterator[tuple[TextExample, Record]]:
        includes = sources.parse(self.source).includes
        return (row for row in self._every_row() if includes(row[0].context))

    def _next_piece(self, rows: Iterator[tuple[TextExample, Record]]) -> Split[TextExample]:
        piece, characters = Split[TextExample](self.source), 0
        for example, record in itertools.islice(rows, _ROWS_OF_A_PIECE):
            piece.examples.append(example)
            piece.records.append(record)
            if (characters := characters + sum(map(len, example.texts))) > _CHARACTERS_OF_A_PIECE:
                break
        return piece


def _stamps(file: DataFile) -> list[object]:
    parts = map(DataFile, sorted(file.path.iterdir())) if file.path.is_dir() else [file]
    return [part.stamp() for part in parts]
