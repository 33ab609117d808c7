"""The `export` command."""

from debias_jax.cli import flags


def export(
    *,
    workdir: flags.Workdir,
    output: flags.Folder,
    trust_code: flags.TrustCode = False,
    data_dir: flags.DataDir = None,
) -> None:
    """Write a run's main model alone."""
    from debias_jax.runs import exports
    from debias_jax.runs.run_folder import RunFolder
    from debias_jax.runs.trained import TrainedModel

    model = TrainedModel.load(RunFolder(workdir), data_dir, trust_code=trust_code)
    also = ", and from_pretrained in transformers" if exports.export(model, output) else ""
    print(f"Wrote {output}. It loads with predict --model, debias_jax.load{also}.")
