"""The `debias-jax` program."""

import functools
import pkgutil
import signal
import sys
from collections.abc import Sequence

import cyclopts

from debias_jax import __version__
from debias_jax.cli import terminal
from debias_jax.errors import Stopped, UserError
from debias_jax.training import process

_COMMANDS = """
    audit fit compare export predict eval bias train sweep score download compile cache analyze
    build_triviaqa_cp resplit
""".split()
"""Each is the function of that name, in the module of that name."""
_OVERRIDE = "--config."


def main(arguments: Sequence[str] | None = None) -> int:
    """Results go to standard output and progress to standard error. A mistake exits with 2."""
    logger = terminal.set_up()
    try:
        command = parse(sys.argv[1:] if arguments is None else arguments)
        process.tune_memory()
        return command() or 0
    except (UserError, OSError) as error:
        logger.error("%s", error)
        return 2
    except Stopped as stop:
        logger.info(
            "%s. The same command resumes.", "Stopped, and saved" if stop.saved else "Stopped"
        )
        return 128 + stop.signal
    except KeyboardInterrupt:
        logger.info("Interrupted. The same command resumes from the last checkpoint.")
        return 128 + signal.SIGINT


def parse(arguments: Sequence[str]) -> "functools.partial[int | None]":
    """The command's function, with its flags as `keywords`. Without a command, it is `train`."""
    arguments = list(arguments) or ["--help"]
    if arguments[0].startswith("--") and arguments[0] not in ("--help", "--version"):
        arguments.insert(0, "train")
    overrides = [argument for argument in arguments if argument.startswith(_OVERRIDE)]
    others = [argument for argument in arguments if not argument.startswith(_OVERRIDE)]
    help_command = f"debias-jax {arguments[0]}" if arguments[0] in _COMMANDS else "debias-jax"
    try:
        function, bound, unparsed = program().parse_args(others)
    except cyclopts.CycloptsError as error:
        raise UserError(f"{error} See {help_command} --help.") from error
    if "overrides" in unparsed:
        return functools.partial(function, **bound.kwargs, overrides=_keys_of(overrides))
    if overrides:
        raise UserError(f"Unknown option: {overrides[0]}. See {help_command} --help.")
    return functools.partial(function, *bound.args, **bound.kwargs)


@functools.cache
def program() -> cyclopts.App:
    app = cyclopts.App(
        name="debias-jax",
        help="Find the shortcuts that a model leans on, and train without them.",
        help_epilogue="Start with: debias-jax --config=quickstart",
        help_format="plaintext",
        version=__version__,
        name_transform=str,
        default_parameter=cyclopts.Parameter(negative=(), name_transform=str, show_default=False),
        exit_on_error=False,
        print_error=False,
    )
    for place, name in enumerate(_COMMANDS):
        app.command(pkgutil.resolve_name(f"debias_jax.cli.{name}:{name}"), sort_key=place)
    return app


def _keys_of(flags: Sequence[str]) -> dict[str, str]:
    overrides: dict[str, str] = {}
    for flag in flags:
        key, equals, value = flag.removeprefix(_OVERRIDE).partition("=")
        if not equals:
            raise UserError(f"{flag} has no value. Write {flag}=VALUE.")
        if overrides.setdefault(key, value) != value:
            raise UserError(f"{_OVERRIDE}{key} is given twice. Give it once.")
    return overrides
