"""The files of a pretrained model, from the Hugging Face hub or from a folder.

Which of them count is decided as in `from_pretrained` of `transformers`.
"""

import contextlib
import contextvars
import dataclasses
import functools
import importlib.metadata
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer

from debias_jax.errors import UserError
from debias_jax.storage import cache, hub_client, hub_conversion, lora
from debias_jax.storage.files import DataFile, copy_if_missing, digest, expanded

_log = logging.getLogger(__name__)

_CONVERSIONS = "hub_files"
_CONFIG = "config.json"
_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_ADAPTER_CONFIG = "adapter_config.json"
_ADAPTER_WEIGHTS = "adapter_model.safetensors"
_VOCABULARIES = "tokenizer.json", "vocab.txt", "merges.txt"
_TOKENIZER = (
    *_VOCABULARIES,
    "vocab.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
)
_SMALL_FILES = *_TOKENIZER, _ADAPTER_CONFIG, _CONFIG

_UNQUANTISED_TYPES = {"F16", "BF16", "F32", "F64", "I64"}
"""The integers are buffers, such as `position_ids`."""
_OLD_NAMES = {"gamma": "weight", "beta": "bias"}
_SAVE_AGAIN = (
    "Load the model and its tokenizer in transformers, and save both with save_pretrained."
)

_snapshots: contextvars.ContextVar[dict[tuple[str, str | None], Path]]
_snapshots = contextvars.ContextVar("snapshots")


class StoredTokenizer(NamedTuple):
    """A tokenizer, with the settings that `transformers` applies on each call of it."""

    tokenizer: Tokenizer
    """It neither pads nor truncates."""
    max_tokens: int
    truncation_side: str
    sends_segments: bool


@dataclasses.dataclass(frozen=True)
class ModelFiles:
    """One revision of a model. Its weights are downloaded and read only when they are asked for."""

    name: str
    folder: Path
    commit: str | None = None
    """The hub's commit, unless the files are in a folder or a data directory."""
    base: "ModelFiles | None" = None
    """The model that a lone adapter modifies."""

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        """config.json, with the defaults of its architecture if `transformers` knows that."""
        if self.base and not self._has(_CONFIG):
            return self.base.config
        written = self._read_json(_CONFIG)
        return self._converted("config") or written

    @functools.cached_property
    def adapter_config(self) -> dict[str, Any]:
        """The settings of the model's LoRA adapter, which are empty if it has none."""
        return self._read_json(_ADAPTER_CONFIG) if self._has(_ADAPTER_CONFIG) else {}

    def tokenizer(self) -> StoredTokenizer:
        """The tokenizer that `transformers` would use."""
        if not any(map(self._has, _VOCABULARIES)):
            if self.base:
                return self.base.tokenizer()
            raise UserError(
                f"{self.name}: there is no tokenizer (tokenizer.json or vocab.txt). {_SAVE_AGAIN}"
            )
        settings = self._converted("tokenizer")
        tokenizer = Tokenizer.from_str(settings.pop("definition"))
        tokenizer.encode_special_tokens = settings.pop("split_special_tokens")
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if piece := _unreachable_capital(tokenizer):
            _log.warning(
                "%s: the vocabulary has cased pieces such as %s, but the tokenizer lower-cases all "
                'text. To keep case, put {"do_lower_case": false} in tokenizer_config.json.',
                self.name,
                piece,
            )
        return StoredTokenizer(tokenizer, **settings)

    def weights(self) -> dict[str, np.ndarray]:
        """The tensors in float32, by their names in PyTorch, with any adapter merged in."""
        if self.adapter_config:
            lora.check_supported(self.adapter_config, self.name)
        weights = self.base.weights() if self.base else {}
        for file in self._weights_files():
            weights |= _read_tensors(self.folder / file)
        for file in self._adapter_files():
            adapter = _read_tensors(self.folder / file)
            weights = lora.merge(weights, adapter, self.adapter_config, self.name)
        return weights

    def sha256(self) -> str:
        """A hash of the files that count, which is the same for any copy of the model."""
        hashes = {file: _file_sha256(self.folder / file) for file in sorted(self._files())}
        return digest([hashes, self.base and self.base.sha256()])

    def origin(self) -> dict[str, Any]:
        """The `source`, with the hub's `commit` or else a `sha256`, and an adapter's `base`."""
        version = {"commit": self.commit} if self.commit else {"sha256": self.sha256()}
        base = {"base": self.base.origin()} if self.base else {}
        return {"source": self.name, **version, **base}

    def _files(self) -> list[str]:
        """The files that count. The configs come last, since they mark a whole copy."""
        return [*self._weights_files(), *self._adapter_files(), *filter(self._has, _SMALL_FILES)]

    def _weights_files(self) -> list[str]:
        if self.base:
            return []
        named = self._read_json(_CONFIG).get("transformers_weights")
        file = self._first_of([named] if named else [_WEIGHTS, _INDEX])
        if not file.endswith(".index.json"):
            return [file]
        shards = self._read_json(file).get("weight_map", {}).values()
        return [*(self._first_of([shard]) for shard in sorted(set(shards))), file]

    def _adapter_files(self) -> list[str]:
        return [self._first_of([_ADAPTER_WEIGHTS])] if self.adapter_config else []

    def _first_of(self, files: Sequence[str]) -> str:
        """The first of these files that the model has, downloaded if need be."""
        for file in files:
            if Path(file).is_absolute() or ".." in Path(file).parts:
                raise UserError(f"{self.name}: {file} is outside the model's folder. {_SAVE_AGAIN}")
        if self.commit and not any(map(self._has, files)):
            hub_client.download(self.name, self.commit, files)
        if found := next(filter(self._has, files), None):
            return found
        raise UserError(
            f"{self.name}: there is no {files[0]}, and weights in a .bin file are not read, since "
            f"that is a pickle. {_SAVE_AGAIN}"
        )

    def _has(self, file: str) -> bool:
        return (self.folder / file).is_file()

    def _read_json(self, file: str) -> dict[str, Any]:
        if not self._has(file):
            raise UserError(f"{self.name}: there is no {file}. {_SAVE_AGAIN}")
        if not isinstance(value := DataFile(self.folder / file).read_json(), dict):
            raise UserError(f"{self.name}: {file} is not a JSON object. {_SAVE_AGAIN}")
        return value

    def _converted(self, part: str) -> Any:
        """What `transformers` makes of the config or the tokenizer. Importing it takes seconds."""
        compute = functools.partial(self._convert, part)
        arrays = cache.cached(_CONVERSIONS, self._conversion_checksum(), compute)
        return cache.from_array((arrays if part in arrays else compute())[part])

    def _start_converting(self) -> None:
        checksum = self._conversion_checksum()
        if not cache.holds(_CONVERSIONS, checksum, self._convert):
            hub_conversion.start(self.folder, checksum)

    def _conversion_checksum(self) -> str:
        files = {file: _file_sha256(self.folder / file) for file in filter(self._has, _SMALL_FILES)}
        code = _file_sha256(Path(hub_conversion.__file__))
        return digest([files, code, importlib.metadata.version("transformers")])

    def _convert(self, needed: str) -> cache.Arrays:
        results = hub_conversion.convert(self.folder, self._conversion_checksum())
        if "error" in results[needed]:
            title = _CONFIG if needed == "config" else needed
            raise UserError(
                f"{self.name}: transformers cannot read its {title}: "
                f"{results[needed]['error']} Mend that, or use another model."
            )
        values = {key: result["value"] for key, result in results.items() if "value" in result}
        return {key: cache.to_array(value) for key, value in values.items()}


def find(
    name: str, data_dir: Path | None = None, origin: Mapping[str, Any] | None = None
) -> ModelFiles:
    """A model in the folder `name`, or else in `data_dir` under `hub/NAME`, or else on the hub.

    The hub gives its latest revision, or the commit of an earlier `ModelFiles.origin`. If it cannot
    be reached, its cache serves.
    """
    origin = origin or {}
    files = _find(name, data_dir, origin.get("commit"))
    # A folder's adapter modifies the weights beside it. One on the hub always modifies its base.
    has_weights = files._has(_WEIGHTS) or files._has(_INDEX)
    if not files.adapter_config or (expanded(name).is_dir() and has_weights):
        return files
    base_name = files.adapter_config.get("base_model_name_or_path")
    if base_name == name and not expanded(name).is_dir():
        return files
    remedy = f"Set base_model_name_or_path in its {_ADAPTER_CONFIG} to the model that it modifies."
    if not base_name:
        raise UserError(f"{name} is an adapter that names no base model. {remedy}")
    commit = origin.get("base", {}).get("commit") or files.adapter_config.get("revision")
    try:
        base = _find(base_name, data_dir, commit)
    except UserError as error:
        raise UserError(f"{name} is an adapter, and its base model is needed. {error}") from error
    if base.adapter_config:
        raise UserError(f"{name}: its base model, {base_name}, has an adapter too. {remedy}")
    return dataclasses.replace(files, base=base)


def read_ahead(name: str, data_dir: Path | None) -> None:
    """Has `transformers` start on a model that is on this disk, while the caller imports JAX.

    It asks the hub nothing, and leaves any fault for `find` to report.
    """
    with contextlib.suppress(UserError, OSError, ValueError):
        folder = _own_folder(name, data_dir) or hub_client.cached_folder(name, _CONFIG)
        if folder and (folder / _CONFIG).is_file():
            ModelFiles(name, folder)._start_converting()


@contextlib.contextmanager
def resolving_once() -> Iterator[None]:
    """A scope in which the hub is asked once for each model, so that all see the same revision."""
    token = _snapshots.set(_snapshots.get({}))
    try:
        yield
    finally:
        _snapshots.reset(token)


def gather(name: str, data_dir: Path | None, output: Path) -> Path:
    """Copies a hub model, and an adapter's base, to where `find` looks in the data directory."""
    copy = output / "hub" / name
    files = find(name, output if _holds_model(copy) else data_dir)
    if files.base and not expanded(files.base.name).is_dir():
        _copy(files.base, output / "hub" / files.base.name)
    _copy(files, copy)
    return copy


def _copy(files: ModelFiles, folder: Path) -> None:
    for file in files._files():
        copy_if_missing(files.folder / file, folder / file)


def _find(name: str, data_dir: Path | None, revision: str | None) -> ModelFiles:
    if folder := _own_folder(name, data_dir):
        return ModelFiles(name, folder)
    snapshots = _snapshots.get({})
    if (name, revision) not in snapshots:
        snapshots[name, revision] = hub_client.download(name, revision, _SMALL_FILES, quiet=True)
    snapshot = snapshots[name, revision]
    return ModelFiles(name, snapshot, commit=snapshot.name)


def _own_folder(name: str, data_dir: Path | None) -> Path | None:
    if (folder := expanded(name)).is_dir():
        return folder
    if data_dir and _holds_model(copy := data_dir / "hub" / name):
        return copy
    return None


def _holds_model(folder: Path) -> bool:
    return (folder / _CONFIG).is_file() or (folder / _ADAPTER_CONFIG).is_file()


def _file_sha256(path: Path) -> str:
    status = path.stat()
    return _remembered_sha256(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.cache
def _remembered_sha256(path: Path, *stamp: int) -> str:
    return DataFile(path).sha256()


def _unreachable_capital(tokenizer: Tokenizer) -> str | None:
    if tokenizer.normalizer is None or "a" not in tokenizer.normalizer.normalize_str("A"):
        return None
    pieces = tokenizer.get_vocab(with_added_tokens=False)
    return min(filter(re.compile("[A-Z][a-z]+").fullmatch, pieces), default=None)


def _read_tensors(path: Path) -> dict[str, np.ndarray]:
    """A file's tensors in float32, under today's names. An index of shards has none."""
    import ml_dtypes  # noqa: F401  Teaches NumPy bfloat16.

    if path.suffix == ".json":
        return {}
    tensors = {}
    try:
        with safe_open(path, "np") as file:
            for name in file.keys():  # noqa: SIM118  It is no dictionary.
                if (dtype := file.get_slice(name).get_dtype()) not in _UNQUANTISED_TYPES:
                    raise UserError(
                        f"{path}: the weights are quantised ({name} is {dtype}). Give the model as "
                        "it was before quantisation."
                    )
                module, dot, kind = name.rpartition(".")
                tensor = file.get_tensor(name).astype(np.float32, copy=False)
                tensors[module + dot + _OLD_NAMES.get(kind, kind)] = tensor
    except SafetensorError as error:
        raise UserError(f"{path}: the file is damaged ({error}). Get it again.") from error
    return tensors
