"""The `debias-jax` program. Each command imports what it needs, so that `--help` is quick."""

import argparse
import json
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from debias_jax.cli.arguments import parse
from debias_jax.errors import UserError
from debias_jax.progress import console
from debias_jax.training.allocator import reuse_freed_memory


def main(arguments: Sequence[str] | None = None) -> int:
    """Results go to standard output and progress to standard error. A mistake exits with 2."""
    logger = logging.getLogger("debias_jax")
    logger.handlers, logger.propagate = [_ConsoleHandler()], False
    logger.setLevel(logging.INFO)
    try:
        flags = parse(sys.argv[1:] if arguments is None else arguments)
        reuse_freed_memory()
        _COMMANDS[flags.command](flags)
    except (UserError, OSError) as error:
        logger.error("%s", error)
        return 2
    except KeyboardInterrupt:
        logger.info("Interrupted. The same command resumes from the last checkpoint.")
        return 130
    return 0


class _ConsoleHandler(logging.Handler):
    """Prints above the progress bar, and never reads the user's text as markup."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        style = {logging.WARNING: "yellow", logging.ERROR: "red"}.get(record.levelno)
        console.out(prefix + record.getMessage(), style=style, highlight=False)


def _train(flags: argparse.Namespace) -> None:
    from debias_jax.config import load_settings

    settings = load_settings(flags.config, flags.overrides)
    workdir = flags.workdir or Path("runs", f"{settings.name}-{settings.short_hash()}")

    from debias_jax.experiments.train import train
    from debias_jax.reports.summary import summary

    Console().print(summary(train(settings, workdir, flags.data_dir)))


def _eval(flags: argparse.Namespace) -> None:
    from debias_jax.experiments.run_folder import RunFolder
    from debias_jax.experiments.trained import evaluate

    print(json.dumps(evaluate(RunFolder(flags.workdir), flags.input, flags.data_dir), indent=2))


def _predict(flags: argparse.Namespace) -> None:
    from debias_jax.experiments.run_folder import RunFolder
    from debias_jax.experiments.trained import predict

    count = predict(RunFolder(flags.workdir), flags.input, flags.output, flags.data_dir)
    print(f"Wrote {count:,} predictions to {flags.output}")


def _score(flags: argparse.Namespace) -> None:
    from debias_jax.experiments.scoring import score

    print(json.dumps(score(flags.metric, flags.gold, flags.predictions, flags.data_dir)))


_COMMANDS = {"train": _train, "eval": _eval, "predict": _predict, "score": _score}
