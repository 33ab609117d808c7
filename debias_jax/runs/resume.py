"""The folder that a command belongs to, and what a run that has begun keeps from its start."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from debias_jax.config import load_settings
from debias_jax.data import sources
from debias_jax.runs.run_folder import RunFolder
from debias_jax.settings import Settings, code_file
from debias_jax.storage.files import digest, is_remote, split_location
from debias_jax.storage.folders import RUN

Keys = Mapping[str, object]

_OF_A_STAGE = {"method", "options.method", "strength", "train.only_unsolved"}
_SWEPT_KEYS = {"method", "options.method", "seed"}
_FOLLOWING_VARIANT = {"variant", "entropy_weight"}


def locate(
    config: str, overrides: Keys, workdir: Path | None, suffix: str = ""
) -> tuple[Path, Keys]:
    """The folder, and the overrides with which the config gives the run that belongs in it.

    Args:
        suffix: Follows the config's name in a default folder. A sweep's is `-sweep`.
    """
    if workdir is not None:
        return workdir, {**kept_keys(workdir), **overrides}
    settings = load_settings(config, overrides)
    for folder in sorted(Path("runs").glob(f"{settings.name}{suffix}-{'?' * 8}")):
        keys = {**kept_keys(folder), **overrides}
        if _holds(folder, load_settings(config, keys) if keys != overrides else settings):
            return folder, keys
    return Path("runs", f"{settings.name}{suffix}-{digest(settings.identity())[:8]}"), overrides


def begun_run(folder: Path) -> RunFolder | None:
    """A run that shows the folder's config: its own, its baseline, or one of its sweep's."""
    return next(iter(_runs(folder)), None)


def stored_values(run: RunFolder, keys: Iterable[str]) -> dict[str, object]:
    values = run.settings().flat()
    return {key: values[key] for key in keys}


def kept_keys(folder: Path) -> dict[str, object]:
    """The keys whose defaults have changed since this folder began, with the values it began by."""
    if runs := _runs(folder):  # The oldest has the most.
        run = max(runs, key=lambda run: len(run.record().get("kept_keys", ())))
        return stored_values(run, run.record().get("kept_keys", ()))
    if stage := RunFolder(folder).first_begun():  # It may hold out more than its run.
        return stored_values(stage, set(stage.record().get("kept_keys", ())) - {"train.holdout"})
    return {}


def relocated(settings: Settings, folder: Path) -> Settings:
    """A stored config, with each missing file looked for in the project that the folder is in.

    Only a file's hash can say that it is the same one, so the caller must check that.
    """
    if is_remote(folder):
        return settings

    def moved(text: str, path: Path | None) -> str:
        return text.replace(str(path), str(_found(path, folder))) if path else text

    keys: dict[str, object] = {
        f"data.{name}": moved(source, split_location(sources.parse(source).whole)[0])
        for name, source in settings.data.items()
        if source
    }
    for key in ("task", "model", "bias", "method"):
        keys[key] = (name := getattr(settings, key)) and moved(name, code_file(name))
    keys["shortcuts"] = [moved(spec, Path(spec.partition(":")[2])) for spec in settings.shortcuts]
    return settings.with_keys(keys)


def _found(path: Path, folder: Path) -> Path:
    """The longest end of a path that exists in the folder or above it."""
    if not re.search(r"[/\\]|\.\w", str(path)) or len(str(path)) > 4096 or _exists(path):
        return path
    roots = [folder.absolute(), *folder.absolute().parents][:-1]
    ends = (Path(*path.parts[start:]) for start in range(path.is_absolute(), len(path.parts)))
    return next((root / end for end in ends for root in roots if _exists(root / end)), path)


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110  # A spec may be too long for a name.


def _runs(folder: Path) -> list[RunFolder]:
    patterns: tuple[str, ...] = "run.json", "baseline/run.json", "original/run.json"
    patterns += "*/seed-*/run.json", "*/*/seed-*/run.json"
    folders = (path.parent for pattern in patterns for path in sorted(folder.glob(pattern)))
    return [RunFolder(path) for path in folders if RUN.read(path)]


def _holds(folder: Path, settings: Settings) -> bool:
    """Whether a default folder is that of this run, or of this sweep."""
    if (run := begun_run(folder)) is None:
        return False
    depth = len(run.path.relative_to(folder).parts)
    ignored = [set(), _OF_A_STAGE, _SWEPT_KEYS][min(depth, 2)]
    if depth == 3:
        ignored = ignored | _FOLLOWING_VARIANT
    if depth > 1:  # --tune adds rows to choose on, and to score on, to a config that has none.
        ignored = ignored | {
            key for key in ("train.holdout", "train.dev") if not settings.flat()[key]
        }
    stored, wanted = relocated(run.settings(), folder).identity(), settings.identity()
    return all(stored.get(key) == wanted.get(key) for key in (stored.keys() | wanted) - ignored)
