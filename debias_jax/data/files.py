"""Reading files that may be compressed, and writing files that appear whole or not at all."""

import codecs
import contextlib
import dataclasses
import gzip
import hashlib
import io
import json
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

from debias_jax.errors import UserError

MEMBER_SEPARATOR = "::"


@dataclasses.dataclass(frozen=True)
class DataFile:
    """A plain or gzipped file, a member of a zip archive, or a folder that is one data set."""

    path: Path
    member: str | None = None

    @classmethod
    def at(cls, location: str | Path, *, prefer: tuple[str, ...] = ()) -> "DataFile":
        """The file at `PATH` or `ARCHIVE.zip::MEMBER`.

        Given a bare archive of several files, it takes the first that has a name in `prefer`.
        """
        name, _, member = str(location).partition(MEMBER_SEPARATOR)
        path = Path(name).expanduser()
        if not path.exists():
            raise UserError(f"{path}: no such file. Check the path.")
        if path.suffix != ".zip":
            return cls(path)
        return cls(path, _choose_member(path, (member,) if member else prefer, bool(member)))

    def __str__(self) -> str:
        return f"{self.path}{MEMBER_SEPARATOR}{self.member}" if self.member else str(self.path)

    @contextlib.contextmanager
    def open_bytes(self) -> Iterator[IO[bytes]]:
        if self.path.is_dir():
            raise UserError(f"{self}: this is a folder. Give the path of a file.")
        try:
            with contextlib.ExitStack() as stack:
                stream: Any = stack.enter_context(self.path.open("rb"))
                if self.member:
                    stream = stack.enter_context(zipfile.ZipFile(stream).open(self.member))
                if stream.peek(2).startswith(b"\x1f\x8b"):
                    stream = stack.enter_context(gzip.open(stream))
                yield stream
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise UserError(f"{self}: the archive is damaged ({error}). Get it again.") from error

    @contextlib.contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        """UTF-8, or UTF-16 after a byte order mark. Only a line feed ends a line."""
        with self.open_bytes() as stream:
            utf16 = stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            stream.seek(0)
            try:
                yield io.TextIOWrapper(stream, "utf-16" if utf16 else "utf-8-sig", newline="\n")
            except UnicodeDecodeError as error:
                context = error.object[max(error.start - 20, 0) : error.end + 20]
                raise UserError(
                    f"{self}: the text is not UTF-8, near {context!r}. Save it as UTF-8."
                ) from error

    def read_json(self) -> Any:
        with self.open_text() as stream:
            return parse_json(stream.read(), self)

    def sha256(self) -> str:
        """Of the uncompressed contents, so gzipping a file does not change it."""
        if self.path.is_dir():
            parts = sorted(part for part in self.path.iterdir() if part.is_file())
            return digest([DataFile(part).sha256() for part in parts])
        with self.open_bytes() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


def _choose_member(archive: Path, names: tuple[str, ...], required: bool) -> str:
    try:
        with zipfile.ZipFile(archive) as opened:
            members = [m for m in opened.namelist() if not m.endswith("/") and "__MACOSX" not in m]
    except zipfile.BadZipFile as error:
        raise UserError(f"{archive}: this is not a whole zip archive. Get it again.") from error
    for name in names:
        for member in members:
            if name in (member, PurePosixPath(member).name):
                return member
    if len(members) == 1 and not required:
        return members[0]
    raise UserError(
        f"{archive}: say which of its files to read, as {archive}{MEMBER_SEPARATOR}NAME. "
        f"It holds {', '.join(members[:12])}."
    )


def parse_json(text: str, file: DataFile, *, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{file}, line {first_line + error.lineno - 1}, column {error.colno}: broken JSON "
            f"({error.msg}). Mend it there, or get the file again if it was cut off."
        ) from error


def digest(value: object) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")
