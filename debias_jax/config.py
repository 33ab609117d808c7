"""Config files: finding one, overriding its keys and checking the result."""

import contextlib
import difflib
import json
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pydantic
from ml_collections import ConfigDict, FieldReference

from debias_jax.errors import UserError, suggest
from debias_jax.settings import Section, Settings

__all__ = ["follow", "with_preset"]

HELD_OUT_SHARE = 0.1


class _Lookup(NamedTuple):
    """A lazy operation, in the form that `FieldReference` takes."""

    fn: Callable[[object, str], object]
    args: list[FieldReference]


def follow(config: ConfigDict, key: str, **values: object) -> FieldReference:
    """A default that depends on another key, even when that key is overridden later.

    >>> config = ConfigDict({"variant": "indicator"})
    >>> config.entropy_weight = follow(config, "variant", indicator=0.01, excluder=0.005)
    >>> config.variant = "excluder"
    >>> config.entropy_weight
    0.005
    """

    def look_up(_: object, choice: str) -> object:
        if choice not in values:
            raise UserError(f"config.{key}={choice} is not known. {suggest(choice, values)}")
        return values[choice]

    return FieldReference(True, object, op=_Lookup(look_up, [config.get_ref(key)]))


def with_preset(config: ConfigDict, preset: str, **presets: Mapping[str, object]) -> ConfigDict:
    """Applies the dotted keys of the preset that was asked for, if any."""
    if preset and preset not in presets:
        raise UserError(f"{config.name} has no preset :{preset}. {suggest(preset, presets)}")
    for key, value in presets.get(preset, {}).items():
        _assign(config, key, value)
    return config


def load_settings(spec: str, overrides: Mapping[str, object] | None = None) -> Settings:
    """Loads `FILE.py[:PRESET]` or `NAME[:PRESET]`, applies dotted overrides and checks it all."""
    name, colon, preset = spec.rpartition(":")
    if not colon or not preset.isidentifier():
        name, preset = spec, ""
    path = _find(name)
    get_config = runpy.run_path(str(path)).get("get_config")
    if get_config is None:
        raise UserError(f"{path} is not a config: it must define get_config(preset='').")
    return settings_of(get_config(preset) if preset else get_config(), overrides)


def settings_of(config: ConfigDict, *layers: Mapping[str, object] | None) -> Settings:
    """The checked config, with each layer of dotted keys set in turn. `None` unsets one."""
    for key, value in (item for layer in layers for item in (layer or {}).items()):
        _assign(config, key, None if value in ("None", "null") else value)
    try:
        return _with_held_out_rows(Settings.model_validate(config.to_dict()))
    except pydantic.ValidationError as error:
        raise UserError(_explain(error.errors()[0])) from error


def _with_held_out_rows(settings: Settings) -> Settings:
    """A run that makes choices gets rows to make them on, apart from those that it is scored on."""
    if not settings.makes_choices:
        return settings
    keys = {}
    scores_apart = settings.train.split_by == "normalized_text"
    if "holdout" not in settings.train.model_fields_set and (
        scores_apart or not settings.has_dev_set
    ):
        keys["train.holdout"] = HELD_OUT_SHARE
    if scores_apart and not settings.has_dev_set:
        keys["train.dev"] = HELD_OUT_SHARE
    return settings.with_keys(keys)


def _find(name: str) -> Path:
    if name.endswith(".py"):
        if not Path(name).is_file():
            raise UserError(f"{name}: no such config file. {suggest(Path(name).stem, _packaged())}")
        return Path(name)
    if name not in _packaged():
        raise UserError(f"There is no config named {name}. {suggest(name, _packaged())}")
    return _packaged()[name]


def _packaged() -> dict[str, Path]:
    """A wheel has the configs inside the package, and a checkout has them beside it."""
    package = Path(__file__).parent
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def schema_keys() -> list[str]:
    """Every dotted key but the splits under `data`, which each config names for itself."""
    keys = []
    for name, field in Settings.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            keys += [f"{name}.{key}" for key in field.annotation.model_fields]
        elif name != "data":
            keys.append(name)
    return keys


def _assign(config: ConfigDict, key: str, value: object) -> None:
    if key.startswith("options."):
        key, value = _with_option(config, key, value)
    known = schema_keys() + [f"data.{split}" for split in config.get("data", ())]
    if key not in known and not _is_new_split(key, list(config.get("data", ()))):
        raise UserError(f"config.{key} is not a key. {suggest(key, known)}")
    section, _, name = key.rpartition(".")
    with config.unlocked():
        if section and section not in config:
            config[section] = ConfigDict()
        target = config[section] if section else config
        with target.ignore_type():  # Flags arrive as text, which `Settings` converts.
            target[name] = value


def _with_option(config: ConfigDict, key: str, value: object) -> tuple[str, object]:
    """`options.PART` takes a dict, and `options.PART.NAME` one value. Flags give them as JSON."""
    if isinstance(value, str):
        with contextlib.suppress(json.JSONDecodeError):
            value = json.loads(value)
    _, part, *name = key.split(".", 2)
    if name:
        value = config.to_dict().get("options", {}).get(part, {}) | {name[0]: value}
    return f"options.{part}", {} if value is None else value


def _is_new_split(key: str, splits: list[str]) -> bool:
    """A new data set is welcome, unless its name looks like a slip for one that the config has."""
    section, _, name = key.partition(".")
    near = difflib.get_close_matches(name, splits, cutoff=0.9 if name.startswith("train_") else 0.8)
    return section == "data" and all(name in other or other in name for other in near)


def _explain(error: Any) -> str:
    key = ".".join(map(str, error["loc"]))
    place = f"config.{key}" if key else "The config"
    if error["type"] == "extra_forbidden":
        return f"{place} is not a key. {suggest(key, schema_keys())}"
    if error["type"] == "missing":
        return f"{place} is missing. Set it in the config file."
    if error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
        return f"{place}: {cause}{'' if cause.endswith(('.', '?')) else '.'}"
    return f"{place}={error['input']} is not allowed. {error['msg']}."
