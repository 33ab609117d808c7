"""Flags to calls. Each command imports what it needs, so that `--help` is quick."""

import contextlib
import json
import shlex
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from debias_jax.errors import UserError
from debias_jax.reports.document import Report
from debias_jax.reports.layouts import for_terminal

if TYPE_CHECKING:
    from debias_jax.data.formats.columns import Columns
    from debias_jax.runs.trained import TrainedModel
    from debias_jax.settings import Settings


def train(flags: Namespace) -> None:
    from debias_jax.config import load_settings
    from debias_jax.runs.workdirs import locate

    workdir, overrides = locate(flags.config, flags.overrides, flags.workdir)
    settings = load_settings(flags.config, overrides)

    from debias_jax.commands.train import train

    with _hosts(flags) as is_primary:
        report = train(settings, workdir, flags.data_dir)
    if is_primary():
        _show(report, workdir)


def sweep(flags: Namespace) -> int:
    from debias_jax.config import load_settings
    from debias_jax.runs.workdirs import locate
    from debias_jax.sweeps import sweep as sweeps

    workdir, overrides = locate(flags.config, flags.overrides, flags.workdir, "-sweep")
    settings = load_settings(flags.config, overrides)
    methods = flags.methods or (
        [settings.method] if "method" in flags.overrides else sweeps.PAPER_METHODS
    )
    plan = sweeps.Plan(
        *(methods, flags.seeds, flags.variants, flags.entropy_weights),
        *(flags.tune, flags.max_drop, flags.plain_weights),
    )
    if flags.jobs > 1 and (flags.detect_cluster or flags.coordinator):
        raise UserError(
            "--jobs divides one host, and several hosts train each run together. To use both, "
            "leave out the flags for several hosts, and give each host its own --shard."
        )

    def configure(more: Mapping[str, object]) -> "Settings":
        return load_settings(flags.config, {**overrides, **more})

    arguments = configure, plan, workdir, flags.data_dir
    with _hosts(flags) as is_primary:
        if flags.shard:
            return 1 if sweeps.sweep_shard(*arguments, shard=flags.shard, jobs=flags.jobs) else 0
        done = sweeps.sweep(*arguments, jobs=flags.jobs)
    if is_primary():
        _show(done.report, workdir)
    return 1 if done.failures else 0


def compile(flags: Namespace) -> int:
    from debias_jax.config import load_settings
    from debias_jax.runs.compile import compile_run

    settings = load_settings(flags.config, flags.overrides)
    record = compile_run(settings, flags.topology, flags.data_dir, flags.output)
    print(json.dumps(record, indent=2))
    return 0 if record["fits"] else 1


def download(flags: Namespace) -> None:
    from debias_jax.config import load_settings
    from debias_jax.runs.download import download

    settings = load_settings(flags.config, flags.overrides)
    for path in download(settings, flags.output, flags.data_dir):
        print(path)
    print(f"To run with no network, add {shlex.quote(f'--data_dir={flags.output}')}")


def audit(flags: Namespace) -> None:
    from debias_jax.auditing import audit as auditing
    from debias_jax.reports.audit_report import audit_report

    names = "test", "model", "run", "predictions", "max_examples", "data_dir", "trust_code"
    record = auditing.audit(
        flags.train,
        _columns(flags),
        flags.workdir,
        shortcuts=flags.shortcut,
        **{name: getattr(flags, name) for name in names},
    )
    _show(audit_report(record), flags.workdir)
    if record["recommended"]:
        # A header may run over several lines, and is found whatever its spaces.
        columns = {"text": ",".join(flags.text), "label": flags.label, "id": flags.id}
        columns = {flag: " ".join(name.split()) for flag, name in columns.items() if name}
        given = {"train": flags.train, **columns, "encoding": flags.encoding}
        pairs = [*given.items(), *(("shortcut", spec) for spec in record["recommended"])]
        pairs += [("test", flags.test), ("workdir", f"{flags.workdir}-fit")]
        command = shlex.join(["debias-jax", "fit", *(f"--{k}={v}" for k, v in pairs if v)])
        if command.isprintable():
            print(f"To train against what breaks: {command}")


def fit(flags: Namespace) -> None:
    from debias_jax.fitting import fit as fitting

    report = fitting.fit(
        {name: source for name in ("train", "dev", "test") if (source := getattr(flags, name))},
        _columns(flags),
        flags.shortcut,
        flags.workdir,
        overrides=flags.overrides,
        tune=flags.tune,
        max_drop=flags.max_drop,
        data_dir=flags.data_dir,
    )
    _show(report, flags.workdir)


def bias(flags: Namespace) -> None:
    from debias_jax.auditing.bias_file import write_bias

    count = write_bias(flags.train, _columns(flags), flags.shortcut, flags.output, flags.data_dir)
    print(f"Wrote the log-probabilities of {count:,} rows to {flags.output}")


def eval(flags: Namespace) -> None:
    from debias_jax.runs.evaluate import evaluate
    from debias_jax.runs.run_folder import RunFolder

    if flags.input is None and (flags.model or flags.text or flags.label):
        raise UserError("With --model, --text or --label, eval needs --input, the file to score.")
    model = _trained(flags).with_columns(_input_texts(flags), flags.label)
    run = RunFolder(flags.workdir) if flags.workdir else None
    scores = evaluate(
        model, run, flags.input, flags.data_dir, group=flags.group, encoding=flags.encoding
    )
    print(json.dumps(scores, indent=2))


def predict(flags: Namespace) -> None:
    from debias_jax.runs.predict import predict

    model = _trained(flags).with_columns(_input_texts(flags))
    count = predict(model, flags.input, flags.output, flags.data_dir, flags.encoding)
    print(f"Wrote {count:,} predictions to {flags.output}")


def export(flags: Namespace) -> None:
    from debias_jax.runs import exports
    from debias_jax.runs.run_folder import RunFolder
    from debias_jax.runs.trained import TrainedModel

    portable = exports.export(
        TrainedModel.load(RunFolder(flags.workdir), flags.data_dir, trust_code=flags.trust_code),
        flags.output,
    )
    also = ", and from_pretrained in transformers" if portable else ""
    print(f"Wrote {flags.output}. It loads with predict --model, debias_jax.load{also}.")


def analyze(flags: Namespace) -> None:
    from debias_jax.papers.analysis import analyze
    from debias_jax.runs.run_folder import RunFolder

    _show(
        analyze(
            RunFolder(flags.workdir),
            flags.max_examples,
            flags.data_dir,
            trust_code=flags.trust_code,
        ),
        flags.workdir,
    )


def score(flags: Namespace) -> None:
    from debias_jax.papers import scoring as scoring

    files = flags.gold, flags.predictions
    print(json.dumps(scoring.score(flags.metric, *files, flags.data_dir, flags.language)))


def build_triviaqa_cp(flags: Namespace) -> None:
    from debias_jax.papers import builders

    names = "domain", "labelled", "test", "categories", "vectors", "data_dir"
    options = {name: getattr(flags, name) for name in names}
    _show(builders.build_triviaqa_cp(flags.input, flags.output, **options))


def resplit(flags: Namespace) -> None:
    from debias_jax.papers import builders

    _show(builders.resplit(flags.input, flags.output, flags.seed, flags.keep, flags.data_dir))


def _columns(flags: Namespace) -> "Columns":
    from debias_jax.data.formats.columns import Columns
    from debias_jax.data.loading import with_whole_names

    columns = Columns(flags.text, flags.label, flags.id, encoding=flags.encoding)
    return with_whole_names(columns, flags.train)


def _input_texts(flags: Namespace) -> tuple[str, ...]:
    from debias_jax.data.formats.columns import Columns
    from debias_jax.data.loading import with_whole_names

    return with_whole_names(Columns(flags.text, encoding=flags.encoding), flags.input).text


def _trained(flags: Namespace) -> "TrainedModel":
    from debias_jax.runs import exports
    from debias_jax.runs.run_folder import RunFolder
    from debias_jax.runs.trained import TrainedModel

    data = flags.data_dir, flags.features
    if flags.model:
        return exports.load(flags.model, *data, trust_code=flags.trust_code)
    return TrainedModel.load(RunFolder(flags.workdir), *data, trust_code=flags.trust_code)


def _show(report: Report, workdir: Path | None = None) -> None:
    console = Console()
    # In a file or a pipe, a table's rows are better long than folded.
    Console(width=None if console.is_terminal else max(console.width, 130)).print(
        for_terminal(report)
    )
    if workdir is not None:
        print(f"\nThe whole report: {workdir / 'report.html'}")


@contextlib.contextmanager
def _hosts(flags: Namespace) -> Iterator[Callable[[], bool]]:
    """Joins the other hosts, if the flags say so. Yields a test for being the one to print."""
    from debias_jax.training import hosts

    given = flags.coordinator, flags.hosts, flags.host_index
    if flags.detect_cluster and given != (None,) * 3:
        raise UserError("Give either --detect_cluster, or --coordinator, --hosts and --host_index.")
    if None in given and given != (None,) * 3:
        raise UserError("Give --coordinator, --hosts and --host_index together.")
    with (
        hosts.joined(*given)
        if flags.detect_cluster or flags.coordinator
        else contextlib.nullcontext()
    ):
        yield hosts.is_primary
