"""The `audit` command."""

import shlex
from collections.abc import Mapping
from typing import Annotated

from debias_jax.cli import flags
from debias_jax.cli.terminal import show


def audit(
    *,
    train: flags.Source,
    workdir: flags.Workdir,
    table: flags.Table = flags.Table(),
    test: flags.Source | None = None,
    shortcut: flags.Shortcuts = (),
    model: str | None = None,
    predictions: str | None = None,
    label_map: flags.LabelMap = None,
    activation: flags.Activation = None,
    max_examples: flags.Count = 300,
    max_calls: Annotated[int, flags.converted(int, "N")] = 6_000,
    no_lexicons: bool = False,
    trust_code: flags.TrustCode = False,
    data_dir: flags.DataDir = None,
) -> None:
    """Look for shortcuts in your own file, and in your model.

    Args:
        train: A table, or a SQuAD or MRQA file.
        workdir: Where the results go.
        test: Rows from where the model is used, in which each cue is checked and the model
            is scored.
        model: A run, an export, or a transformers model's name or folder.
        predictions: The column that holds a model's labels.
        max_examples: How many rows each stress set is made from.
        max_calls: How many inputs the search for what a model leans on may ask it about.
        no_lexicons: Leave the built-in word lists out of that search.
    """
    from debias_jax.auditing.audit import audit
    from debias_jax.reports.audit_report import audit_report

    record = audit(
        train,
        table.columns(train),
        workdir,
        test=test,
        shortcuts=shortcut,
        model=model,
        predictions=predictions,
        label_map=label_map,
        activation=activation,
        max_examples=max_examples,
        max_calls=max_calls,
        lexicons=not no_lexicons,
        data_dir=data_dir,
        trust_code=trust_code,
    )
    show(audit_report(record), workdir)
    # A header may run over several lines, and is found whatever its spaces.
    columns = {"text": ",".join(table.text), "label": table.label, "id": table.id}
    columns = {flag: " ".join(name.split()) for flag, name in columns.items() if name}
    given = {"train": train, **columns, "encoding": table.encoding, "test": test}
    if recommended := record["recommended"]:
        _print_fit("To train against what is recommended", given, recommended, f"{workdir}-fit")
    if leans_on := record.get("leans_on"):
        given |= {"model": model, "label_map": label_map, "activation": activation}
        purpose = "If the first cue should not matter, mend the model with"
        _print_fit(purpose, given, [leans_on[0]["shortcut"]], f"{workdir}-mend")


def _print_fit(purpose: str, given: Mapping[str, object], specs: list[str], workdir: str) -> None:
    pairs = [*given.items(), *(("shortcut", spec) for spec in specs), ("workdir", workdir)]
    command = shlex.join(["debias-jax", "fit", *(f"--{k}={v}" for k, v in pairs if v)])
    if command.isprintable():
        print(f"{purpose}: {command}")
