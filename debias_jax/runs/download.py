"""`download`: all that a config reads, in one folder, for a machine with no network."""

import logging
from pathlib import Path

from debias_jax.data import sources
from debias_jax.data.catalogue import CATALOGUE
from debias_jax.runs.resolve import resolve
from debias_jax.runs.stages import settings_of_stage
from debias_jax.settings import Settings
from debias_jax.storage import hub
from debias_jax.storage.files import expanded
from debias_jax.storage.folders import require_free
from debias_jax.tasks.vqa import VQATask

_log = logging.getLogger(__name__)


def download(settings: Settings, output: Path, data_dir: Path | None) -> list[Path]:
    """Makes `output` a data directory for this config, and returns what it holds for it.

    What `data_dir` or a cache has is copied, and what `output` has already is left alone.
    """
    require_free(output, (), "--output")
    published, models, others = [], [], []
    for source in required_files(settings):
        name = source.removeprefix("hub:")
        if source in CATALOGUE:
            published.append(source)
        elif source != name and not expanded(name).is_dir():
            models.append(name)
        elif not name.startswith(("generated:", "easy_vqa:")):
            others.append(name)
    for name in others:
        if not name.startswith("tfds:") and not sources.path_of(name):
            sources.locate(name, data_dir)  # It says what is wrong with the name.
        _log.warning("%s is not read from a data directory. Take it along yourself.", name)
    files = sources.gather(published, data_dir, output)
    output.mkdir(parents=True, exist_ok=True)
    return [*files, *(hub.gather(name, data_dir, output) for name in models)]


def required_files(settings: Settings) -> list[str]:
    """The whole sources of a run and of its stages, each once. A model is `hub:NAME`."""
    runs = [settings, *(settings_of_stage(settings, stage) for stage in resolve(settings).stages)]
    return list(dict.fromkeys(sources.parse(s).whole for run in runs for s in _needs_of_one(run)))


def _needs_of_one(settings: Settings) -> list[str]:
    components = resolve(settings)
    found = [*settings.sources, *components.architecture.sources]
    for _, bias in components.biases:
        found += getattr(bias, "sources", ())
    found += [str(file) for shortcut in components.shortcuts for file in shortcut.files]
    if settings.train.only_unsolved:
        found.append(f"hub:{settings.helpers.sentence_encoder}")
    # These two give questions their types, where a file has none.
    if not settings.is_generated:
        found += components.variant.sources
    if isinstance(components.task, VQATask) and any(map(sources.path_of, settings.sources)):
        found.append("vqa:question_types")
    return [source for source in found if not source.startswith("hub:generated:")]
