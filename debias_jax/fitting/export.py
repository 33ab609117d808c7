"""`export`: a run's main model alone, with its verdict and its model card."""

from pathlib import Path

from debias_jax.errors import UserError
from debias_jax.reports import verdict
from debias_jax.reports.model_card import model_card
from debias_jax.runs import export
from debias_jax.runs.run_folder import RunFolder
from debias_jax.runs.stored_model import StoredModel
from debias_jax.storage.files import no_more_open_than


def export_model(model: StoredModel, output: Path, *, force: bool = False) -> bool:
    """Returns whether the folder also loads in `transformers`.

    Args:
        force: Exports a run that is unfinished, that gives one answer, or that did harm.
    """
    folder = model.trained.folder
    with no_more_open_than([folder]):
        if folder is None or not (run := RunFolder(folder)).is_started:
            return export.write(model, output, (model.trained.record or {}).get("verdict"))
        found = verdict.of_run(run)
        if not force and not run.is_finished:
            raise UserError(f"{folder} is unfinished. Run its training again, or add --force.")
        if not force and found and found.is_worse:
            plain = "Add"
            if run.baseline.is_finished and not run.original.is_started:
                plain = f"Export the plain model, {run.baseline.path}/, or add"
            raise UserError(f"{folder}: {found.headline} {plain} --force to export this one.")
        return export.write(model, output, found.as_record() if found else None, model_card(run))
