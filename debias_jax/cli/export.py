"""The `export` command."""

from debias_jax.cli import flags


def export(
    *,
    workdir: flags.Workdir,
    output: flags.Folder,
    force: bool = False,
    trust_code: flags.TrustCode = False,
    data_dir: flags.DataDir = None,
) -> None:
    """Write a run's main model alone, with its model card.

    Args:
        workdir: The run.
        force: Export a run that is unfinished, that gives one answer, or that did harm.
    """
    from debias_jax.fitting.export import export_model

    model = flags.Stored(workdir=workdir, trust_code=trust_code).load(data_dir)
    is_portable = export_model(model, output, force=force)
    also = ", and from_pretrained in transformers" if is_portable else ""
    print(f"Wrote {output}. It loads with predict --model, debias_jax.load{also}.")
