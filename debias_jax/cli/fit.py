"""The `fit` command."""

from typing import Annotated

from cyclopts import Parameter

from debias_jax.cli import flags
from debias_jax.cli.terminal import show


def fit(
    *,
    train: flags.Source,
    workdir: flags.Workdir,
    table: flags.Table = flags.Table(),
    shortcut: flags.Shortcuts = (),
    model: Annotated[str | None, Parameter(metavar="NAME_OR_DIR")] = None,
    label_map: flags.LabelMap = None,
    activation: flags.Activation = None,
    dev: flags.Source | None = None,
    test: flags.Source | None = None,
    aims: flags.Aims = flags.Aims(),
    tune: flags.Tune = False,
    max_drop: flags.MaxDrop = None,
    seeds: flags.Count = 1,
    cluster: flags.Cluster = flags.Cluster(),
    data_dir: flags.DataDir = None,
    overrides: flags.Overrides,
) -> None:
    """Train a model on your own file, or mend yours, so that it does not lean on a shortcut.

    Override any key with --config.KEY=VALUE, such as --config.method=reweight.

    Args:
        train: A table, or a SQuAD or MRQA file.
        workdir: Where the results go.
        model: A trained classifier or reader to mend. By default, a new model is trained.
        dev: Rows like the training's, to score on. By default, a tenth of --train is held out.
        test: A shifted set to score on.
        seeds: How many times to train, so that the verdict includes the noise of training.
    """
    from debias_jax.storage import hub

    if encoder := model or overrides.get("transformer.encoder"):
        hub.read_ahead(encoder, data_dir)

    from debias_jax.fitting.fit import fit

    files = {"train": train, "dev": dev, "test": test}
    with cluster.joined() as is_primary:
        report = fit(
            {name: source for name, source in files.items() if source},
            table.columns(train),
            shortcut,
            workdir,
            overrides=overrides | aims.keys(),
            model=model,
            label_map=label_map,
            activation=activation,
            tune=tune,
            max_drop=max_drop,
            seeds=seeds,
            data_dir=data_dir,
        )
    if is_primary():
        show(report, workdir)
