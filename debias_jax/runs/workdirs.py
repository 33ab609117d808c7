"""The folder that a command belongs to, and the defaults that it began with there."""

from collections.abc import Mapping
from pathlib import Path

from debias_jax.config import load_settings
from debias_jax.settings import Settings
from debias_jax.storage.folders import RUN

Keys = Mapping[str, object]

_IN_FORMAT_1: Keys = {"gate.reads": "hidden", "gate.limit": None}
"""Keys that a preset now sets and format 1 lacked, with the values that it worked by."""
_RECORDS = ("run.json", "*/run.json", "*/seed-*/run.json", "*/*/seed-*/run.json")
"""A run's own, its baseline's, and a sweep's without variants and with them."""


def locate(
    config: str, overrides: Keys, workdir: Path | None, suffix: str = ""
) -> tuple[Path, Keys]:
    """The folder, and the overrides with which the config gives the run that belongs in it."""
    as_released = {**_IN_FORMAT_1, **overrides}
    if workdir is not None:
        return workdir, as_released if _began_in_format_1(workdir) else overrides
    folder = _default(load_settings(config, overrides), suffix)
    if folder.exists():
        return folder, overrides
    earlier = _default(load_settings(config, as_released), suffix)
    return (earlier, as_released) if _began_in_format_1(earlier) else (folder, overrides)


def _default(settings: Settings, suffix: str) -> Path:
    """Where this run began, perhaps with other settings for memory, or else a new folder."""
    folders = [Path("runs", f"{settings.name}{suffix}-{code}") for code in settings.short_hashes()]
    return next(filter(Path.exists, folders), folders[0])


def _began_in_format_1(folder: Path) -> bool:
    records = (RUN.read(path.parent) for pattern in _RECORDS for path in folder.glob(pattern))
    return any(record and record["format_version"] == 1 for record in records)
