"""Downloads that are checked before they are kept."""

import hashlib
import logging
import shutil
from pathlib import Path

import gdown
import requests

from debias_jax.progress import progress_bar
from debias_jax.storage import cache
from debias_jax.storage.files import explaining_write_errors
from debias_jax.storage.locks import creation_lock

_log = logging.getLogger(__name__)

_RETRIES = 2
_TIMEOUTS = 5, 15
"""The seconds to connect, and to wait for a byte."""
_MEGABYTE = 1 << 20
_MD5_DIGITS = 32


class DownloadError(Exception):
    """The file could not be had."""


def download(url: str, path: Path, checksum: str | None = None) -> None:
    """Fetches a file once, however many processes ask. `checksum` is a SHA-256 or an MD5."""
    with explaining_write_errors(path), creation_lock(path) as is_missing:
        if not is_missing:
            return
        _log.info("Downloading %s", url)
        arriving = path.with_name(f".{path.name}.partial") / path.name
        if not checksum:  # Nothing would show that parts of two versions had been joined.
            shutil.rmtree(arriving.parent, ignore_errors=True)
        arriving.parent.mkdir(exist_ok=True)
        with cache.in_use(arriving.parent):
            _fetch(url, arriving)
        try:
            _check(arriving, checksum)
            arriving.replace(path)
        finally:
            shutil.rmtree(arriving.parent)


def _fetch(url: str, path: Path) -> None:
    """Fetches with gdown, which resumes from any server and confirms to Google Drive."""
    with progress_bar(path.name, None, "MB") as show:
        try:
            gdown.download(
                url,
                str(path),
                quiet=True,
                use_cookies=False,
                resume=True,
                retries=_RETRIES,
                timeout=_TIMEOUTS,
                progress=lambda done, total: show(
                    done // _MEGABYTE, f"of {total // _MEGABYTE:,} MB" if total else ""
                ),
            )
        except requests.HTTPError as error:
            status = getattr(error.response, "status_code", "with an error")
            raise DownloadError(f"the server answered {status}") from error
        except gdown.FileURLRetrievalError as error:
            raise DownloadError("Google Drive would not give it out") from error
        except (requests.RequestException, gdown.DownloadError) as error:
            raise DownloadError(
                "the server cannot be reached, or the transfer was cut off"
            ) from error


def _check(path: Path, checksum: str | None) -> None:
    with path.open("rb") as stream:
        if stream.read(1_000).lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"", b"<"):
            raise DownloadError("the server sent a web page or nothing, not the file")
        if checksum:
            stream.seek(0)
            name = "MD5" if len(checksum) == _MD5_DIGITS else "SHA-256"
            found = hashlib.file_digest(stream, name.replace("-", "").lower()).hexdigest()
            if found != checksum:
                raise DownloadError(f"its {name} is {found}, not {checksum}")
