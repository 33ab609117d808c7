"""`analyze`: probes a trained reader."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np

from debias_jax.architectures.windows import Windows
from debias_jax.data.sampling import sample
from debias_jax.errors import UserError
from debias_jax.papers import probes
from debias_jax.reports.document import Report
from debias_jax.reports.layouts import write_page
from debias_jax.reports.run_report import analysis_sections, run_report
from debias_jax.runs import splits
from debias_jax.runs.run_folder import RunFolder, write_versioned
from debias_jax.runs.train import as_private_as_data
from debias_jax.runs.trained import TrainedModel
from debias_jax.tasks.spans import SpanTask

_log = logging.getLogger(__name__)


def analyze(
    folder: RunFolder, most: int, data_dir: Path | None, *, trust_code: bool = False
) -> Report:
    """Vasko's section 5, on at most `most` questions of each set. It joins the run's page."""
    model = TrainedModel.load(folder, data_dir, trust_code=trust_code)
    if not isinstance(model.task, SpanTask) or not folder.is_finished or not folder.metrics():
        raise UserError(
            f"{folder.path} is not a finished, scored run on questions. Check --workdir."
        )
    data_dir = folder.data_dir(data_dir)
    summarizer = dataclasses.replace(model.predictor, predict=model.objective.summarize)
    sets: dict[str, dict[str, Any]] = {}
    states = []
    scored = splits.read_scored_splits(model.settings, model.components, data_dir)
    for name, split in scored.items():
        examples = sample(split, most).examples
        _log.info("Probing %s", name)
        encoded = model.task.encode(examples, model.featurizer)
        outputs = summarizer(model.params, encoded)
        summaries = np.array(outputs["summary"])
        if encoded.example_index is not None:  # A long passage is shown by its first window.
            summaries = summaries[np.unique(encoded.example_index, return_index=True)[1]]
        states.append(summaries)
        whole = model.task.decode(examples, encoded, outputs)
        probed = probes.run_probes(model, examples, data_dir)
        sets[name] = {
            "questions": len(examples),
            "exact_match": 100 * len(probes.exact_among(model, examples, whole)) / len(examples),
            "probes": {
                probe: {"candidates": candidates, "exact_match": 100 * len(solved) / len(examples)}
                for probe, (candidates, solved) in probed.items()
            },
        }
    for figures, points in zip(sets.values(), _t_sne(states), strict=True):
        figures["points"] = points.tolist()
    kind = "[CLS] states" if isinstance(model.task.layout, Windows) else "max-pooled passage states"
    analysis = {"states": kind, "sets": sets}
    with as_private_as_data(model.settings):
        write_versioned(folder.analysis, analysis)
        write_page(run_report(folder), folder.path)
    return Report(f"Analysis of {folder.path}", analysis_sections(analysis))


def _t_sne(states: list[np.ndarray]) -> list[np.ndarray]:
    from sklearn.manifold import TSNE

    every = np.concatenate(states)
    points = np.zeros((len(every), 2))
    if len(every) > 2:
        points = TSNE(perplexity=min(30, len(every) / 3), random_state=0).fit_transform(every)
    return np.split(points.astype(float).round(2), np.cumsum([len(part) for part in states])[:-1])
