"""What `transformers` makes of a model's config and tokenizer, as JSON.

`transformers` imports PyTorch wherever that is installed, which costs seconds and holds 200 MB for
good. So this file is run as a script, with PyTorch hidden, and imports nothing from the package.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

_started: dict[tuple[Path, str], subprocess.Popen[str]] = {}


def start(folder: Path, checksum: str) -> None:
    """Begins the next `convert` of this folder, as long as its files keep their checksum."""
    if "transformers" not in sys.modules and (folder, checksum) not in _started:
        command, pipe = [sys.executable, "-P", __file__, str(folder)], subprocess.PIPE
        process = subprocess.Popen(command, stdout=pipe, stderr=pipe, errors="replace")
        _started[folder, checksum] = process


def convert(folder: Path, checksum: str) -> dict[str, dict[str, Any]]:
    """The `config` and the `tokenizer` of a folder, each with a `value` or an `error`."""
    start(folder, checksum)
    if (process := _started.pop((folder, checksum), None)) is None:
        return _convert(folder)
    output, errors = process.communicate()
    if process.returncode:
        raise OSError(f"transformers failed on {folder}: {errors.strip()[-300:]}")
    return json.loads(output.splitlines()[-1])


def _convert(folder: Path) -> dict[str, dict[str, Any]]:
    return {"config": _attempt(_config, folder), "tokenizer": _attempt(_tokenizer, folder)}


def _attempt(read: Callable[[Path], object], folder: Path) -> dict[str, Any]:
    try:
        return {"value": read(folder)}
    except Exception as error:  # The tokenizers library raises no narrower class.
        return {"error": " ".join(str(error).split())}


def _config(folder: Path) -> dict[str, Any] | None:
    """The config with its architecture's defaults, or None if `transformers` does not know it."""
    from transformers import CONFIG_MAPPING, AutoConfig

    if json.loads((folder / "config.json").read_bytes()).get("model_type") not in CONFIG_MAPPING:
        return None
    return AutoConfig.from_pretrained(folder, trust_remote_code=False).to_dict()


def _tokenizer(folder: Path) -> dict[str, Any]:
    """The tokenizer's definition, and the settings that `transformers` applies on each call."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    if "auto_map" in tokenizer.init_kwargs:
        raise ValueError("auto_map in tokenizer_config.json names code of its own.")
    if not tokenizer.is_fast:
        raise ValueError(
            f"{type(tokenizer).__name__} exists only as Python code, which cannot be stored with "
            "a model. It needs a tokenizer.json."
        )
    return {
        "definition": tokenizer.backend_tokenizer.to_str(),
        "split_special_tokens": tokenizer.split_special_tokens,
        "max_tokens": int(tokenizer.model_max_length),
        "truncation_side": tokenizer.truncation_side,
        "sends_segments": "token_type_ids" in tokenizer.model_input_names,
    }


if __name__ == "__main__":
    sys.modules["torch"] = None  # type: ignore[assignment]
    print(json.dumps(_convert(Path(sys.argv[1]))))
