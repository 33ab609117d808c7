"""The commands and their flags."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from debias_jax import __version__
from debias_jax.errors import UserError

_OVERRIDE = "--config."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """Without a command, it is `train`. The `--config.KEY=VALUE` flags come as `overrides`."""
    arguments = list(arguments) or ["--help"]
    if arguments[0].startswith("--") and arguments[0] not in ("--help", "--version"):
        arguments.insert(0, "train")
    overrides = {}
    if arguments[0] == "train":
        for flag in [argument for argument in arguments if argument.startswith(_OVERRIDE)]:
            key, equals, value = flag.removeprefix(_OVERRIDE).partition("=")
            if not equals:
                raise UserError(f"{flag} has no value. Write {flag}=VALUE.")
            overrides[key] = value
            arguments.remove(flag)
    return build_parser().parse_args(arguments, argparse.Namespace(overrides=overrides))


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="debias-jax",
        description="Train a model that does not lean on a known shortcut.",
        epilog="Start with: debias-jax --config=quickstart",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        parser.add_argument(
            "--data_dir",
            type=Path,
            metavar="DIR",
            default=os.environ.get("DEBIAS_DATA_DIR") or None,
            help="searched for data sets before any download (default: $DEBIAS_DATA_DIR)",
        )
        return parser

    train = command("train", "train and score a model, or resume it (the default command)")
    train.add_argument(
        "--config",
        required=True,
        metavar="CONFIG[:PRESET]",
        help="a config file or a packaged config's name; the presets are small and demo",
    )
    train.add_argument("--workdir", type=Path, metavar="DIR", help="default: runs/NAME-HASH")
    train.epilog = "Override any key with --config.KEY=VALUE, such as --config.method=reweight."

    evaluate = command("eval", "score a trained model, and print JSON")
    predict = command("predict", "write a trained model's predictions for unlabelled data")
    for trained in (evaluate, predict):
        trained.add_argument("--workdir", type=Path, required=True, metavar="DIR", help="the run")
    evaluate.add_argument("--input", metavar="FILE", help="default: the run's own evaluation sets")
    predict.add_argument("--input", required=True, metavar="FILE", help="in a training format")
    predict.add_argument("--output", type=Path, required=True, metavar="FILE")

    score = command("score", "score a file of predictions as the benchmark does, and print JSON")
    score.add_argument("--metric", required=True, choices=("squad", "adversarial_squad", "hans"))
    score.add_argument("--gold", required=True, metavar="FILE")
    score.add_argument("--predictions", required=True, metavar="FILE")
    return parser
