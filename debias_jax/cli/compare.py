"""The `compare` command."""

from debias_jax.cli import flags
from debias_jax.cli.terminal import show
from debias_jax.errors import UserError


def compare(
    *,
    model: tuple[str, ...],
    input: flags.Source,
    workdir: flags.Workdir,
    table: flags.Table = flags.Table(),
    group: flags.Groups = (),
    shortcut: flags.Shortcuts = (),
    label_map: flags.LabelMap = None,
    activation: flags.Activation = None,
    max_examples: flags.Count = 300,
    trust_code: flags.TrustCode = False,
    data_dir: flags.DataDir = None,
) -> int:
    """Compare two models on the same rows, and exit with 1 if the new one is worse.

    Args:
        model: A run, an export, or a transformers model's name or folder. Give it twice: the old
            model, and then the new one.
        input: Labelled rows, or a SQuAD or MRQA file.
        workdir: Where the results go.
        max_examples: How many rows each stress set is made from.
    """
    from debias_jax.auditing.compare import compare

    if len(model) != 2:
        raise UserError("compare takes two models. Give --model=OLD --model=NEW.")
    record, report = compare(
        model[0],
        model[1],
        input,
        table.columns(input),
        workdir,
        group=group,
        shortcuts=shortcut,
        label_map=label_map,
        activation=activation,
        max_examples=max_examples,
        data_dir=data_dir,
        trust_code=trust_code,
    )
    show(report, workdir)
    return int(record["verdict"]["is_worse"])
