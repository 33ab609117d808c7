"""The flags that several commands share."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, Token, validators

from debias_jax.errors import UserError
from debias_jax.storage.encoding import encoding_name
from debias_jax.storage.files import folder_at, local_path

if TYPE_CHECKING:
    from debias_jax.data.formats.columns import Columns
    from debias_jax.runs.stored_model import StoredModel

    _Location = Path
else:
    _Location = object  # A bucket's folder only acts as a `Path`, and cyclopts would refuse it.


def converted(convert: Callable[[str], object], metavar: str) -> Parameter:
    """A flag that is given once, and whose text goes through `convert`."""

    def converter(_: object, tokens: Sequence[Token]) -> object:
        if len(tokens) > 1:  # cyclopts checks this itself, but not for a tuple.
            raise ValueError("It is given twice.")
        return convert(tokens[0].value)

    return Parameter(converter=converter, n_tokens=1, accepts_keys=False, metavar=metavar)


def listed(convert: Callable[[str], object], metavar: str) -> Parameter:
    """A flag whose values are between commas. Given twice, it has the values of both."""

    def converter(_: object, tokens: Sequence[Token]) -> object:
        return convert(",".join(token.value for token in tokens))

    return Parameter(converter=converter, n_tokens=1, accepts_keys=False, metavar=metavar)


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def _column_names(text: str) -> tuple[str, ...]:
    """The pieces between commas. Only the file can tell which commas are part of a name."""
    return tuple(text.split(",")) if text.strip() else ()


Overrides = Annotated[dict[str, str], Parameter(parse=False)]
"""The `--config.KEY=VALUE` flags, which `main.parse` collects."""

Source = Annotated[str, Parameter(metavar="FILE")]
File = Annotated[Path, converted(local_path, "FILE")]
Folder = Annotated[Path, converted(local_path, "DIR")]
Workdir = Annotated[_Location, converted(folder_at, "DIR")]
Count = Annotated[int, converted(int, "N"), Parameter(validator=validators.Number(gte=1))]
Config = Annotated[
    str,
    Parameter(
        metavar="CONFIG[:PRESET]",
        help="A config file or a packaged config's name. The presets are small, mend and demo.",
    ),
]
DataDir = Annotated[
    Path | None,
    converted(lambda text: local_path(text) if text else None, "DIR"),
    Parameter(env_var="DEBIAS_DATA_DIR", help="Searched for data and models before any download."),
]
Shortcuts = Annotated[
    tuple[str, ...], Parameter(metavar="SPEC", help="As audit prints it. It may be repeated.")
]
Groups = Annotated[
    tuple[str, ...],
    Parameter(metavar="COLUMN", help="Splits the scores. It may be repeated."),
]
TrustCode = Annotated[bool, Parameter(help="Import, and so run, a model's own code.")]
LabelMap = Annotated[
    str | None,
    Parameter(
        metavar="MODEL=FILE,...",
        help="The file's label for each of the model's, where their names do not say.",
    ),
]
Activation = Annotated[
    Literal["softmax", "sigmoid"] | None,
    Parameter(help="Whether the model picks one label or several, where its config does not say."),
]
Tune = Annotated[bool, Parameter(help="Choose the method on held-out training rows.")]
MaxDrop = Annotated[
    float | None,
    Parameter(
        metavar="POINTS",
        validator=validators.Number(gte=0),
        help="The in-domain loss that --tune may accept.",
    ),
]


@Parameter(name="*")
@dataclasses.dataclass(frozen=True, kw_only=True)
class Table:
    """How to read a table.

    Args:
        text: The text column, or two. Leave it out for questions.
        label: The label column, or several.
        id: The id column. By default it is id, or else the row's number.
        encoding: Such as cp1250. By default it is guessed.
    """

    text: Annotated[tuple[str, ...], listed(_column_names, "COLUMN[,COLUMN]")] = ()
    label: Annotated[str | None, Parameter(metavar="COLUMN[,COLUMN...]")] = None
    id: Annotated[str | None, Parameter(metavar="COLUMN")] = None
    encoding: Annotated[str | None, converted(encoding_name, "NAME")] = None

    def columns(self, source: str) -> "Columns":
        from debias_jax.data.formats.columns import Columns
        from debias_jax.data.loading import with_whole_names

        columns = Columns(self.text, self.label, self.id, encoding=self.encoding)
        return with_whole_names(columns, source)


@Parameter(name="*")
@dataclasses.dataclass(frozen=True, kw_only=True)
class Aims:
    """What a classifier is judged by.

    Args:
        optimize: What the decision rule and --tune aim at. For fit with a shortcut it is
            worst_group.
        max_fpr: The false-positive rate that the decision rule holds, such as 0.01.
    """

    group: Groups = ()
    optimize: Literal["worst_group", "balanced", "accuracy"] | None = None
    max_fpr: Annotated[float | None, Parameter(metavar="RATE")] = None

    def keys(self) -> dict[str, object]:
        """The config keys that these flags set."""
        keys = {
            "table.group": self.group or None,
            "optimize": self.optimize,
            "max_fpr": self.max_fpr,
        }
        return {key: value for key, value in keys.items() if value is not None}


@Parameter(name="*")
@dataclasses.dataclass(frozen=True, kw_only=True)
class Stored:
    """Which trained model to use.

    Args:
        workdir: A run.
        model: An export, or a transformers classifier or reader by its name or folder.
        no_answer_threshold: A reader gives no answer if the log-odds of that are higher. Try 0.
        features: The images of visual questions. By default, the training's.
    """

    workdir: Workdir | None = None
    model: Annotated[str | None, Parameter(metavar="NAME_OR_DIR")] = None
    activation: Activation = None
    no_answer_threshold: Annotated[float | None, Parameter(metavar="X")] = None
    features: Source | None = None
    trust_code: TrustCode = False

    def load(self, data_dir: Path | None) -> "StoredModel":
        if (self.workdir is None) == (self.model is None):
            raise UserError("Give either --workdir or --model.")
        from debias_jax.runs.load import load_model
        from debias_jax.runs.run_folder import RunFolder

        if self.workdir is not None:
            RunFolder(self.workdir).record()  # It refuses a folder that is no run.
        model = load_model(
            str(self.model or self.workdir),
            data_dir,
            self.features,
            trust_code=self.trust_code,
            activation=self.activation,
            configure_jax=True,
        )
        return model.abstaining(self.no_answer_threshold)


@Parameter(name="*", group="Several hosts")
@dataclasses.dataclass(frozen=True, kw_only=True)
class Cluster:
    """How to find the other hosts.

    Args:
        coordinator: Where host 0 listens.
        hosts: How many there are.
        host_index: Which this is, from 0.
        detect_cluster: Let JAX find a TPU pod's or Slurm's hosts.
    """

    coordinator: Annotated[str | None, Parameter(metavar="HOST:PORT")] = None
    hosts: Count | None = None
    host_index: Annotated[int | None, converted(int, "I")] = None
    detect_cluster: bool = False

    def __post_init__(self) -> None:
        given = [value is not None for value in (self.coordinator, self.hosts, self.host_index)]
        if self.detect_cluster and any(given):
            raise UserError(
                "Give either --detect_cluster, or --coordinator, --hosts and --host_index."
            )
        if any(given) and not all(given):
            raise UserError("Give --coordinator, --hosts and --host_index together.")

    @property
    def has_several_hosts(self) -> bool:
        return self.detect_cluster or self.coordinator is not None

    @contextlib.contextmanager
    def joined(self) -> Iterator[Callable[[], bool]]:
        """Joins the other hosts, if there are any. Yields a test for being the one to print."""
        from debias_jax.training import hosts

        with contextlib.ExitStack() as stack:
            if self.has_several_hosts:
                stack.enter_context(hosts.joined(self.coordinator, self.hosts, self.host_index))
            yield hosts.is_primary
