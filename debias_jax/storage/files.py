"""Reading files that may be compressed, and writing files that appear whole or not at all."""

import contextlib
import dataclasses
import errno
import functools
import hashlib
import io
import json
import logging
import os
import re
import shutil
import stat
import tempfile
import uuid
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from xopen import xopen

from debias_jax.errors import UserError
from debias_jax.storage import limits
from debias_jax.storage.encoding import UTF_8, encoding_name, guess_encoding

_log = logging.getLogger(__name__)

MEMBER_SEPARATOR = "::"
_STRING_BOUNDARY = re.compile(r'"(?<!\\")')
_WRITE_REMEDIES = {
    errno.ENOSPC: "Free some space",
    errno.EDQUOT: "Free some space",
    errno.EFBIG: "Raise the limit on a file's size (ulimit -f)",
    errno.EACCES: "Get permission to write there or choose another place",
    errno.EPERM: "Get permission to write there or choose another place",
    errno.EROFS: "Choose a place that is not read-only",
    errno.ENOTDIR: "Choose a path that does not lead through a file",
    errno.EISDIR: "Give the path of a file",
}


@dataclasses.dataclass(frozen=True)
class DataFile:
    """A plain or compressed file, a member of a zip archive, or a folder that is one data set."""

    path: Path
    member: str | None = None
    sheet: str | None = None
    encoding: str | None = UTF_8
    """The encoding of its text. None has it guessed, as `at` does for a user's file."""

    @classmethod
    def at(
        cls, location: str | Path, *, prefer: tuple[str, ...] = (), encoding: str | None = None
    ) -> "DataFile":
        """The file at `PATH`, `ARCHIVE.zip::MEMBER` or `BOOK.xlsx::SHEET`.

        Given a bare archive of several files, it takes the first that has a name in `prefer`.
        """
        path, part = split_location(location)
        if not path.exists():
            raise UserError(f"{path}: no such file. Check the path.")
        if not (path.is_file() or path.is_dir()):
            raise UserError(f"{path}: a pipe cannot be read twice. Save its data to a file.")
        if not _is_archive(path):
            return cls(path, sheet=part or None, encoding=encoding)
        member = _choose_member(path, (part,) if part else prefer, required=bool(part))
        return cls(path, member, encoding=encoding)

    def __str__(self) -> str:
        return MEMBER_SEPARATOR.join(filter(None, [str(self.path), self.member, self.sheet]))

    @property
    def suffixes(self) -> set[str]:
        return {suffix.lower() for suffix in Path(self.member or self.path.name).suffixes}

    @contextlib.contextmanager
    def open_bytes(self) -> Iterator[IO[bytes]]:
        """The uncompressed contents, as a stream that cannot seek."""
        if self.path.is_dir():
            raise UserError(f"{self}: this is a folder. Give the path of a file.")
        with contextlib.ExitStack() as stack:
            try:
                stored: IO[bytes] = stack.enter_context(self.path.open("rb"))
            except PermissionError as error:
                raise UserError(f"{self}: you may not read it. Check its permissions.") from error
            if self.member:
                with _explaining_damage(self):
                    stored = stack.enter_context(zipfile.ZipFile(stored).open(self.member))
            # Without the name, xopen goes by the contents: a browser may have unpacked a `.gz`.
            unpacked = stack.enter_context(xopen(_checked(stored, self), "rb", threads=0))
            yield _checked(unpacked, self)

    @contextlib.contextmanager
    def open_text(self, encoding: str | None = None, newline: str = "\n") -> Iterator[IO[str]]:
        """The contents as text, in which by default only a line feed ends a line."""
        encoding = encoding or self._text_encoding
        with self.open_bytes() as stream:
            try:
                yield io.TextIOWrapper(stream, encoding, newline=newline)
            except UnicodeError as error:
                name = "UTF-8" if encoding == UTF_8 else encoding
                cause = str(error)
                if isinstance(error, UnicodeDecodeError):
                    cause = f"near {error.object[max(error.start - 20, 0) : error.end + 20]!r}"
                raise UserError(
                    f"{self}: the text is not {name}, {cause}. Mend it there, or name its "
                    "encoding with --encoding."
                ) from error

    @functools.cached_property
    def _text_encoding(self) -> str:
        if self.encoding:
            encoding = encoding_name(self.encoding)
        else:
            with self.open_bytes() as stream:
                encoding = guess_encoding(stream)
        if encoding in ("utf-8", UTF_8, "ascii"):
            return UTF_8
        if self.encoding:
            _log.info("%s is read as %s.", self, encoding)
        else:
            _log.warning("%s is read as %s. If that is wrong, give --encoding.", self, encoding)
        return encoding

    def read_json(self) -> Any:
        with self.open_text() as stream:
            return parse_json("".join(json_pieces(stream.read, self)), self)

    def stamp(self) -> list[object]:
        """Stands in for the contents of a file that is too large to hash on every start."""
        status = self.path.stat()
        return [str(self.path.resolve()), self.member, status.st_size, status.st_mtime_ns]

    def sha256(self) -> str:
        """The hash of the uncompressed contents, so gzipping a file does not change it."""
        if self.sheet:
            return digest([DataFile(self.path).sha256(), self.sheet])
        if self.path.is_dir():
            parts = sorted(part for part in self.path.iterdir() if part.is_file())
            return digest([DataFile(part).sha256() for part in parts])
        with self.open_bytes() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


def expanded(location: str | Path) -> Path:
    """A path with `~` read as a shell reads it. `Path.expanduser` fails on `~draft.csv`."""
    return Path(os.path.expanduser(location))  # noqa: PTH111


def split_location(location: str | Path) -> tuple[Path, str]:
    """A file's path, and the member or the sheet that is named after it."""
    if (whole := expanded(location)).exists():
        return whole, ""
    name, _, part = str(location).partition(MEMBER_SEPARATOR)
    return expanded(name), part


@contextlib.contextmanager
def _explaining_damage(file: DataFile) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # The decompressors share no error type.
        raise UserError(f"{file}: it is damaged or locked ({error}). Get it again.") from error


def _checked(stream: Any, file: DataFile) -> IO[bytes]:
    """The same bytes, with no name. A failure to read them is the user's to mend."""

    class Checked(io.RawIOBase):
        def readable(self) -> bool:
            return True

        def readinto(self, buffer: Any) -> int:
            with _explaining_damage(file):
                return stream.readinto(buffer)

    return io.BufferedReader(Checked(), 1 << 16)


def _is_archive(path: Path) -> bool:
    """Whether it is a zip archive, other than a workbook, which is read as one file."""
    if path.suffix.lower() == ".zip":
        return path.is_file()
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as opened:
        return not {"[Content_Types].xml", "mimetype"} & set(opened.namelist())
    return False


def _choose_member(archive: Path, names: tuple[str, ...], *, required: bool) -> str:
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


def json_pieces(read: Callable[[int], str], file: DataFile) -> Iterator[str]:
    """Calls `read` until the text ends, or until a string is plainly too long to parse."""
    while piece := read(limits.LONGEST_ROW):
        if len(piece) == limits.LONGEST_ROW and not _STRING_BOUNDARY.search(piece, 100):
            raise limits.too_long(file)
        yield piece


def parse_json(text: str, file: DataFile, *, first_line: int = 1) -> Any:
    try:
        return json.loads(text.lstrip("\ufeff"))
    except json.JSONDecodeError as error:
        raise UserError(
            f"{file}, line {first_line + error.lineno - 1}, column {error.colno}: broken JSON "
            f"({error.msg}). Mend it there, or get the file again if it was cut off."
        ) from error
    except RecursionError as error:
        raise limits.too_deep(f"{file}, line {first_line}") from error
    except ValueError as error:
        raise UserError(
            f"{file}, line {first_line}: a number has too many digits. Put it in quotes."
        ) from error


def digest(value: object) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def hash_to_unit_interval(text: str) -> float:
    """A number in [0, 1) that looks random, and depends on the text alone."""
    return int(digest(text)[:12], 16) / 16**12


def digest_rows(rows: Sequence[object]) -> str:
    """`digest` for a list too long to write out at once."""
    return digest([digest(rows[start : start + 10_000]) for start in range(0, len(rows), 10_000)])


def folder_at(location: str | Path) -> Path:
    """A local folder, or one in a bucket such as `gs://BUCKET/NAME`, which acts as a `Path`."""
    if not is_remote(location):
        return expanded(location)
    import fsspec.config
    from etils import epath

    # Or gcsfs keeps each listing for ever, and a host misses what another has written since.
    fsspec.config.conf.setdefault("gs", {})["use_listings_cache"] = False
    return cast(Path, epath.Path(location))


def local_path(location: str | Path) -> Path:
    if is_remote(location):
        raise UserError(f"{location}: this must be a local path. Copy the result there afterwards.")
    return expanded(location)


def is_remote(location: str | Path) -> bool:
    return "://" in str(location)


def absolute(path: Path) -> Path:
    return path if is_remote(path) else path.resolve()


@contextlib.contextmanager
def no_more_open_than(paths: Iterable[str | Path | None]) -> Iterator[None]:
    """A block in which all that the process creates is as private as the most private of `paths`.

    It sets the umask, which threads and child processes share. What names no local file is ignored.
    """
    files = [split_location(path)[0] for path in paths if path]
    closed = functools.reduce(int.__or__, map(_closed_to, filter(os.path.exists, files)), 0)
    before = os.umask(0o077)  # It cannot be read without being set.
    os.umask(before | closed)
    try:
        yield
    finally:
        os.umask(before)


def _closed_to(path: Path) -> int:
    """The umask that shuts out the group, or everyone else, if they cannot read `path`."""
    path = path.resolve()
    parts = [path, *(filter(Path.is_file, path.iterdir()) if path.is_dir() else ())]
    # Each status, with the permission that reading takes, as the bit for everyone else.
    needs = [(part.stat(), stat.S_IROTH) for part in parts]
    needs += [(parent.stat(), stat.S_IXOTH) for parent in path.parents]
    if all(status.st_mode & bit for status, bit in needs):
        return 0
    # New files get this process's group, which need not be the group that may read the input.
    is_open_to_group = all(
        status.st_mode & (bit << 3 if status.st_gid == os.getegid() else bit)
        for status, bit in needs
    )
    return stat.S_IRWXO if is_open_to_group else stat.S_IRWXO | stat.S_IRWXG


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary local path, which replaces `path` if the block ends without an error.

    The new file is never more open than the one that it replaces.
    """
    if is_remote(path):  # A bucket's object appears whole when its upload ends.
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, path.name)
            path.write_bytes(Path(folder, path.name).read_bytes())
        return
    partial = path.with_name(f".{path.name[:40]}.{uuid.uuid4().hex}.partial")
    with explaining_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        mode = None
        if path.is_file():
            partial.touch(stat.S_IMODE(path.stat().st_mode) | stat.S_IWUSR)  # Less the umask.
            mode = partial.stat().st_mode & path.stat().st_mode
        try:
            yield partial
            if mode is not None:  # Some writers make the file anew.
                partial.chmod(mode)
            partial.replace(path)
        finally:
            if os.path.lexists(partial):
                partial.unlink()


@contextlib.contextmanager
def explaining_write_errors(path: Path) -> Iterator[None]:
    """Turns a failure to write under `path` into a `UserError` with its cause and remedy."""
    try:
        yield
    except OSError as error:
        if error.errno not in _WRITE_REMEDIES:
            raise
        raise UserError(
            f"{path} could not be written ({os.strerror(error.errno)}). Nothing that was saved is "
            f"lost. {_WRITE_REMEDIES[error.errno]}, and run the same command again."
        ) from error


def copy_if_missing(original: Path, path: Path) -> None:
    """Copies the contents, even of a link."""
    if not path.exists():
        with atomically(path) as partial:
            shutil.copyfile(original, partial)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: object, *, indent: int | None = 2) -> None:
    write_text(path, json.dumps(value, indent=indent) + "\n")
