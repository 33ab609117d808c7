"""Turns the source that a config names into something to read.

A source is a path, a catalogue name such as `squad:train`, `tfds:NAME:SPLIT`,
`generated:NAME:SPLIT`, or for word vectors `hub:NAME`.
"""

import itertools
import logging
from collections.abc import Iterable
from pathlib import Path

from debias_jax.data.cache import cache_dir
from debias_jax.data.catalogue import CATALOGUE, Entry
from debias_jax.data.files import DataFile
from debias_jax.errors import UserError, suggest

_log = logging.getLogger(__name__)

_UNPACKED_FOLDERS = {"mnli": ("multinli_1.0", "mnli/multinli_1.0")}


def fetch_missing(sources: Iterable[str], data_dir: Path | None) -> None:
    """Downloads the catalogue files that are not at hand. One failure reports all that are left."""
    if data_dir is not None and not data_dir.is_dir():
        raise UserError(f"{data_dir}: no such folder. Check --data_dir or DEBIAS_DATA_DIR.")
    entries = [CATALOGUE[source] for source in sources if source in CATALOGUE]
    missing = {e.download: e for e in entries if _search(e, data_dir) is None}
    if not missing:
        return
    from debias_jax.data import downloads

    for done, (wanted, entry) in enumerate(missing.items()):
        _log.info("Downloading %s", wanted.url)
        try:
            downloads.download(wanted, _downloads_dir() / entry.folder / wanted.filename)
        except downloads.DownloadError as error:
            left = "".join(f"\n  {d.filename} from {d.url}" for d in list(missing)[done:])
            raise UserError(
                f"Could not download {wanted.filename}: {error}. Get these files, and put them in "
                f"{data_dir or 'a folder that you pass as --data_dir'}:{left}"
            ) from error


def locate(source: str, data_dir: Path | None, *, like: str | None = None) -> DataFile:
    """The file for a path or a catalogue name.

    From the path of an archive of several files, it takes the one for the catalogue name `like`.
    """
    if source in CATALOGUE:
        fetch_missing([source], data_dir)
        return DataFile.at(
            str(_search(CATALOGUE[source], data_dir)), prefer=CATALOGUE[source].names
        )
    if source.partition(":")[0] in {name.partition(":")[0] for name in CATALOGUE} - {source}:
        raise UserError(f"{source} is not in the catalogue. {suggest(source, CATALOGUE)}")
    return DataFile.at(source, prefer=CATALOGUE[like].names if like in CATALOGUE else ())


def _downloads_dir() -> Path:
    return cache_dir() / "downloads"


def _search(entry: Entry, data_dir: Path | None) -> Path | None:
    # Only known subfolders: deeper down, a file of the same name is often a sample.
    roots = [root for root in (data_dir, _downloads_dir()) if root is not None]
    folders = ("", entry.folder, *_UNPACKED_FOLDERS.get(entry.folder, ()))
    names = [name + suffix for name in entry.names for suffix in ("", ".gz")]
    places = itertools.product(roots, folders, [*names, entry.download.filename])
    return next((path for parts in places if (path := Path(*parts)).is_file()), None)
