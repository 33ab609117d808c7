"""Turns the source that a config names into something to read.

A source is a path, a catalogue name such as `squad:train`, `tfds:NAME:SPLIT`,
`generated:NAME:SPLIT`, or for word vectors `hub:NAME`. A part of one is `SOURCE[20%:50%]` or
`changed_priors:SIDE:SOURCE`.
"""

import contextlib
import itertools
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from debias_jax.data.catalogue import CATALOGUE, Entry
from debias_jax.errors import UserError, suggest
from debias_jax.storage import cache
from debias_jax.storage.encoding import UTF_8
from debias_jax.storage.files import (
    DataFile,
    copy_if_missing,
    hash_to_unit_interval,
    split_location,
)
from debias_jax.tables.cells import NumberedClass

_SOURCE = re.compile(
    r"(?:changed_priors:(?P<side>train|dev|ood):)?(?P<whole>.*?)"
    r"(?P<share>\[(?:(?P<start>\d+(?:\.\d+)?)%)?:(?:(?P<end>\d+(?:\.\d+)?)%)?\])?",
    re.DOTALL,
)


class Source(NamedTuple):
    whole: str
    share: tuple[float, float] | None
    """The range to keep, in percent of the passages, premises or images."""
    side: str | None
    """The side to keep of a re-split with changed priors."""

    def includes(self, context: str) -> bool:
        return (
            self.share is None
            or self.share[0] <= 100 * hash_to_unit_interval(context) < self.share[1]
        )


class _Place(NamedTuple):
    root: Path
    relative: Path

    @property
    def path(self) -> Path:
        return self.root / self.relative


def parse(source: str) -> Source:
    parts = _SOURCE.fullmatch(source)
    assert parts is not None
    share = float(parts["start"] or 0), float(parts["end"] or 100)
    return Source(parts["whole"], share if parts["share"] else None, parts["side"])


def fetch_missing(sources: Iterable[str], data_dir: Path | None) -> None:
    """Downloads the catalogue files that are not at hand. One failure reports all that are left."""
    roots = _roots(data_dir)
    if missing := [entry for entry in _entries(sources) if _search(entry, roots) is None]:
        place = data_dir or "a folder that you pass as --data_dir"
        _refuse_gone(missing, place)
        _download(missing, cache.required_folder("downloads"), place)


def is_missing(source: str, data_dir: Path | None) -> bool:
    """Whether it is a catalogue file that is not at hand."""
    return any(_search(entry, _roots(data_dir)) is None for entry in _entries([source]))


def gather(sources: Iterable[str], data_dir: Path | None, output: Path) -> list[Path]:
    """Copies or downloads catalogue files into `output`, as a data directory, and lists them."""
    entries = _entries(sources)
    roots = [output, *_roots(data_dir)]
    found = {entry: _search(entry, roots) for entry in entries}
    missing = [entry for entry in entries if found[entry] is None]
    _refuse_gone(missing, output)
    for place in filter(None, found.values()):
        copy_if_missing(place.path, output / place.relative)
    _download(missing, output, output)
    places = filter(None, (_search(entry, [output]) for entry in entries))
    return list(dict.fromkeys(place.path for place in places))


def downloaded() -> list[Path]:
    """The catalogue's files in the cache, whole or in part, that could be downloaded again."""
    fetchable = (entry for entry in CATALOGUE.values() if not entry.is_gone)
    paths = {_downloads_dir() / e.folders[0] / e.download.filename for e in fetchable}
    paths |= {path.with_name(f".{path.name}.partial") for path in paths}
    return sorted(path for path in paths if path.exists())


def locate(
    source: str, data_dir: Path | None, *, like: str | None = None, encoding: str | None = None
) -> DataFile:
    """The file for a path or a catalogue name.

    From the path of an archive of several files, it takes the one for the catalogue name `like`.
    """
    if source in CATALOGUE:
        fetch_missing([source], data_dir)
        place = _search(CATALOGUE[source], _roots(data_dir))
        assert place is not None
        return DataFile.at(place.path, prefer=CATALOGUE[source].names, encoding=UTF_8)
    if source.partition(":")[0] in {name.partition(":")[0] for name in CATALOGUE} - {source}:
        raise UserError(f"{source} is not in the catalogue. {suggest(source, CATALOGUE)}")
    names = CATALOGUE[like].names if like in CATALOGUE else ()
    return DataFile.at(source, prefer=names, encoding=encoding)


def path_of(source: str) -> Path | None:
    """The file or folder that a source names, if it names one."""
    path, _ = split_location(parse(source).whole)
    return path if path.exists() else None


def _downloads_dir() -> Path:
    return cache.cache_dir() / "downloads"


def _roots(data_dir: Path | None) -> list[Path]:
    if data_dir is not None and not data_dir.is_dir():
        raise UserError(f"{data_dir}: no such folder. Check --data_dir or DEBIAS_DATA_DIR.")
    return [root for root in (data_dir, _downloads_dir()) if root is not None]


def _entries(sources: Iterable[str]) -> list[Entry]:
    entries = [CATALOGUE[whole] for whole, *_ in map(parse, sources) if whole in CATALOGUE]
    return entries + [CATALOGUE[entry.needs] for entry in entries if entry.needs]


def _search(entry: Entry, roots: Iterable[Path]) -> _Place | None:
    # Only known subfolders: deeper down, a file of the same name is often a sample.
    archives = entry.folders if entry.download.filename.endswith(".zip") else ()
    names = [
        *itertools.product(entry.names, entry.folders, ("", ".gz")),
        *itertools.product([entry.download.filename], archives, [""]),
    ]
    relatives = [Path(folder, name + suffix) for name, folder, suffix in names]
    places = itertools.starmap(_Place, itertools.product(roots, relatives))
    return next((place for place in places if place.path.is_file()), None)


def _refuse_gone(entries: list[Entry], place: Path | str) -> None:
    if gone := [entry for entry in entries if entry.is_gone]:
        raise UserError(
            "The hosts of these files are reported dead, so you must bring your own copy. Put "
            f"them in {place}:{_listed(gone, 'once at')}"
        )


def _download(entries: list[Entry], root: Path, place: Path | str) -> None:
    from debias_jax.storage import downloads  # gdown is slow to import.

    for done, entry in enumerate(entries):
        url, filename, checksum = entry.download
        try:
            downloads.download(url, root / entry.folders[0] / filename, checksum)
        except downloads.DownloadError as error:
            raise UserError(
                f"Could not download {filename}: {error}. Run the same command to go on, or get "
                f"these files and put them in {place}:{_listed(entries[done:], 'from')}"
            ) from error


def _listed(entries: list[Entry], link: str) -> str:
    lines = (f"\n  {e.folders[0]}/{e.download.filename} {link} {e.download.url}" for e in entries)
    return "".join(dict.fromkeys(lines))


def tfds_records(source: str) -> Iterator[dict[str, Any]]:
    """The records of `tfds:NAME:SPLIT` as plain values, with class labels by name.

    The data set is prepared in `TFDS_DATA_DIR` if it is not there yet.
    """
    try:
        import tensorflow_datasets as tfds
        from tensorflow_datasets.core.utils import gcs_utils
    except ModuleNotFoundError as error:
        raise UserError(f"{source} needs TFDS. Run: pip install 'debias-jax[tfds]'") from error

    name, _, split = source.removeprefix("tfds:").partition(":")
    if not name or not split:
        raise UserError(f"{source}: write a TFDS source as tfds:NAME:SPLIT.")
    # TFDS has no public switch for its look-ups in a cloud bucket, which stall without a network.
    gcs_utils._is_gcs_disabled = True
    try:
        options = {"download_config": tfds.download.DownloadConfig(try_download_gcs=False)}
        with contextlib.redirect_stdout(sys.stderr):
            records = tfds.data_source(
                name, split=split, try_gcs=False, download_and_prepare_kwargs=options
            )
    except Exception as error:  # TFDS and its builders share no error type.
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"{source}: TFDS could not load it ({cause}). Check the name and the split, or "
            "prepare it in TFDS_DATA_DIR with --file_format=array_record."
        ) from error
    features = records.dataset_info.features.items()
    classes = {key: f.names for key, f in features if isinstance(f, tfds.features.ClassLabel)}
    for index in range(len(records)):
        record = _plain(records[index])
        yield record | {key: NumberedClass.of(record[key], classes[key]) for key in classes}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value
