"""A model's folder in the Hugging Face hub's cache, and the hub's errors in a user's words."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from debias_jax.errors import UserError


def cached_folder(name: str, file: str) -> Path | None:
    """The folder of the revision that was fetched last, if that has this file."""
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(name, file)
    return Path(path).parent if isinstance(path, str) else None


def download(name: str, revision: str | None, files: Sequence[str], *, quiet: bool = False) -> Path:
    """The revision's folder in the hub's cache, with those of `files` that the revision has."""
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils import tqdm

    class HiddenBar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})

    bar = HiddenBar if quiet else None
    page = f"https://huggingface.co/{name}"
    try:
        return Path(
            snapshot_download(name, revision=revision, allow_patterns=list(files), tqdm_class=bar)
        )
    except errors.GatedRepoError as error:
        raise UserError(
            f"{name} is a gated model. Ask for access at {page}, and then log in with "
            "`hf auth login` or set HF_TOKEN."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise UserError(
            f"{name}: the hub has no revision {revision}. Put that revision's files in hub/{name} "
            "under --data_dir."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise UserError(
            f"{name} is not a folder, and the hub has no such model. Check the name. For a private "
            "model, log in with `hf auth login` or set HF_TOKEN."
        ) from error
    except errors.LocalEntryNotFoundError as error:
        raise UserError(
            f"{name} is not a folder, it is not in the cache, and the hub did not supply it "
            f"({_first_line(error.__cause__ or error)}). Try again online, or get its files from "
            f"{page} and give their folder in place of the name."
        ) from error
    except Exception as error:  # The hub's HTTP library, and so its errors, vary with its version.
        raise UserError(
            f"{name}: the download was cut off ({_first_line(error)}). Run the command again."
        ) from error


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
