"""The commands for your own data, as functions. Each imports what it needs when it is called."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from debias_jax.errors import UserError

if TYPE_CHECKING:
    from debias_jax.data.formats.columns import Columns
    from debias_jax.data.labels import Activation
    from debias_jax.runs.stored_model import StoredModel

Location = str | Path
Data = Location | Any
"""A path, a pandas or Polars frame, an Arrow table or a Hugging Face `Dataset`."""
Inputs = Iterable[str | tuple[str, str]] | Any
"""Texts, pairs of texts, or a data frame."""
AnyModel = Location | Callable[[list[Any]], Iterable[Any]] | Any
"""A name or a folder, a `Model`, a `transformers` pipeline, or a function from a list of inputs."""


def audit(
    train: Data,
    *,
    workdir: Location,
    text: str | Sequence[str] = (),
    label: str | Sequence[str] | None = None,
    id: str | None = None,
    encoding: str | None = None,
    test: Data | None = None,
    shortcuts: str | Sequence[str] = (),
    model: AnyModel | None = None,
    predictions: str | None = None,
    label_map: Mapping[str, str] | None = None,
    activation: "Activation | None" = None,
    max_examples: int = 300,
    max_calls: int = 6_000,
    lexicons: bool = True,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Looks for shortcuts in data and in a model, and returns what it writes to `audit.json`.

    Args:
        train: A table's path or a data frame. Without `text` and `label`, it holds questions.
        text: The name of the text column, or of two.
        test: Data from where the model is used, in which each cue holds or breaks.
        shortcuts: Specs of your own to try, such as `wordlist:names.txt`.
        model: A run, an export, a `transformers` model's name or folder, or a function from a list
            of texts or of pairs to their labels, scores or answers.
        predictions: The column of `train` that holds a model's labels.
        label_map: The file's label for each of the model's, where their names do not say.
        activation: As for `load`.
        max_examples: How many rows a stress set is made from.
        max_calls: How many inputs the search for `leans_on` may ask the model about. 0 skips it.
        lexicons: Whether that search also tries the built-in word lists.
        trust_code: As for `load`.
    """
    from debias_jax.auditing import audit as auditing
    from debias_jax.storage.files import folder_at

    return auditing.audit(
        _source(train, workdir),
        _columns(text, label, id, encoding),
        folder_at(workdir),
        test=None if test is None else _source(test, workdir),
        shortcuts=_as_tuple(shortcuts),
        model=model,
        predictions=predictions,
        label_map=label_map,
        activation=activation,
        max_examples=max_examples,
        max_calls=max_calls,
        lexicons=lexicons,
        trust_code=trust_code,
    )


def fit(
    train: Data,
    *,
    workdir: Location,
    text: str | Sequence[str] = (),
    label: str | Sequence[str] | None = None,
    id: str | None = None,
    encoding: str | None = None,
    shortcuts: str | Sequence[str] = (),
    model: AnyModel | None = None,
    label_map: Mapping[str, str] | None = None,
    activation: "Activation | None" = None,
    dev: Data | None = None,
    test: Data | None = None,
    group: str | Sequence[str] | None = None,
    optimize: str | None = None,
    max_fpr: float | None = None,
    tune: bool = False,
    max_drop: float | None = None,
    seeds: int = 1,
    config: Mapping[str, object] | None = None,
) -> dict[str, dict[str, float]]:
    """Trains a model that does not lean on the shortcuts, and returns its scores by split.

    Args:
        train: A path, or a data frame, which is kept in `workdir` for the run to read again.
        shortcuts: Specs as `audit` gives them, such as `column:source`.
        model: A trained classifier or reader to mend: a name, a folder, a `Model` or a pipeline.
            `label_map` and `activation` say how it is read, as for `audit`.
        label: The label column, or several of which any may apply.
        group: The columns that scores are split by. By default, the shortcut gives the groups.
        optimize: What the decision rule aims at: `worst_group`, which is the default with a
            shortcut, `balanced` or `accuracy`.
        max_fpr: The false-positive rate that the decision rule holds instead.
        tune: Chooses the method and the entropy weight on held-out training rows.
        max_drop: The points of overall held-out score that the choice may give up.
        seeds: How many times to train, so that the verdict includes the noise of training.
        config: Overrides by dotted key, such as `{"train.epochs": 5}`.
    """
    from debias_jax.fitting import fit as fitting
    from debias_jax.runs.run_folder import RunFolder
    from debias_jax.storage.files import folder_at

    files = {"train": train, "dev": dev, "test": test}
    aims = {"table.group": group, "optimize": optimize, "max_fpr": max_fpr}
    fitting.fit(
        {name: _source(file, workdir) for name, file in files.items() if file is not None},
        _columns(text, label, id, encoding),
        _as_tuple(shortcuts),
        folder_at(workdir),
        overrides={
            **(config or {}),
            **{key: value for key, value in aims.items() if value not in (None, ())},
        },
        model=model,
        label_map=label_map,
        activation=activation,
        tune=tune,
        max_drop=max_drop,
        seeds=seeds,
    )
    return RunFolder(folder_at(workdir)).metrics()


def compare(
    old: AnyModel,
    new: AnyModel,
    data: Data,
    *,
    workdir: Location,
    text: str | Sequence[str] = (),
    label: str | Sequence[str] | None = None,
    id: str | None = None,
    encoding: str | None = None,
    group: str | Sequence[str] = (),
    shortcuts: str | Sequence[str] = (),
    label_map: Mapping[str, str] | None = None,
    activation: "Activation | None" = None,
    max_examples: int = 300,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Compares two models on the same rows, and returns what it writes to `compare.json`.

    `result["verdict"]["is_worse"]` says whether the new model is worse beyond noise. The other
    arguments are as for `audit`.

    Args:
        data: Labelled rows. Those that either model was trained on or chosen by are left out.
        group: The columns that scores are split by.
        shortcuts: Specs to make stress sets of.
    """
    from debias_jax.auditing import compare as comparing
    from debias_jax.storage.files import folder_at

    compared = comparing.compare(
        old,
        new,
        _source(data, workdir),
        _columns(text, label, id, encoding),
        folder_at(workdir),
        group=_as_tuple(group),
        shortcuts=_as_tuple(shortcuts),
        label_map=label_map,
        activation=activation,
        max_examples=max_examples,
        trust_code=trust_code,
    )
    return compared.record


def load(
    folder: Location,
    *,
    trust_code: bool = False,
    activation: "Activation | None" = None,
    no_answer_threshold: float | None = None,
) -> "Model":
    """A model to predict with. Loading it changes none of JAX's settings.

    Args:
        folder: A run, an export, or a `transformers` classifier or reader, by folder or hub name.
        trust_code: Lets a model that is a user's own part import, and so run, its code.
        activation: `softmax` or `sigmoid`, for a classifier whose config does not say.
        no_answer_threshold: A reader answers "" if the log-odds of no answer are higher. By
            default a run or an export has its own, and any other reader always answers.
    """
    from debias_jax.runs.load import load_model

    model = load_model(str(folder), trust_code=trust_code, activation=activation)
    return Model(model.abstaining(no_answer_threshold))


@dataclasses.dataclass(frozen=True, repr=False)
class Model:
    """A main model, from `load`. An input is a text, or a pair such as question and passage."""

    opened: "StoredModel"

    @property
    def labels(self) -> tuple[str, ...]:
        return self.opened.trained.task.labels

    def predict(self, inputs: Inputs, *, text: str | Sequence[str] = ()) -> list[Any]:
        """A label or an answer for each input, or for several labels a list of those that apply.

        Args:
            inputs: Texts or pairs, or a pandas or Polars frame, Arrow table or `Dataset`.
            text: A frame's text column, or two. By default, those that the model was trained on.
        """
        if not (examples := self._examples(inputs, text)):
            return []
        return self.opened.trained.task.answers(examples, self.opened.trained.serve(examples))

    def probabilities(
        self, inputs: Inputs, *, text: str | Sequence[str] = ()
    ) -> list[dict[str, float]]:
        """A classifier's probability of each label, for each of `predict`'s inputs."""
        if not (examples := self._examples(inputs, text)):
            return []
        rows = self.opened.trained.task.probabilities(self.opened.trained.serve(examples))
        return [dict(zip(self.labels, row.tolist(), strict=True)) for row in rows]

    def export(self, output: Location, *, force: bool = False) -> None:
        """Writes the model alone, for `load` and, if it has a plain head, for `transformers`.

        Args:
            force: Exports a run that is unfinished, that gives one answer, or that did harm.
        """
        from debias_jax.fitting.export import export_model
        from debias_jax.storage.files import local_path

        export_model(self.opened, local_path(output), force=force)

    def _examples(self, inputs: Inputs, text: str | Sequence[str]) -> list[Any]:
        task = self.opened.trained.task
        if hasattr(inputs, "columns") or hasattr(inputs, "with_format"):
            from debias_jax.tables import frames

            columns = self.opened.columns(_columns(text, None, None, None))
            inputs = task.texts_in(frames.to_table(inputs).to_pylist(), columns)
        elif hasattr(inputs, "to_pylist"):  # An Arrow column's own items are not strings.
            inputs = inputs.to_pylist()
        rows = _checked(inputs, task.text_counts)
        return [task.example(str(number), texts) for number, texts in enumerate(rows)]


def _checked(inputs: Inputs, counts: tuple[int, ...]) -> list[tuple[str, ...]]:
    """Each input's texts. All must have as many as the first, which must be one of `counts`."""
    kinds = " or of ".join("pairs of texts" if count == 2 else "texts" for count in counts)
    remedy = f"Give a list of {kinds}."
    if isinstance(inputs, str | Mapping) or not isinstance(inputs, Iterable):
        raise UserError(f"The inputs are a {type(inputs).__name__}. {remedy}")
    rows = []
    for number, row in enumerate(inputs):
        whole = isinstance(row, str | Mapping) or not isinstance(row, Iterable)
        texts: tuple[Any, ...] = (row,) if whole else tuple(row)
        if len(texts) not in counts or not all(isinstance(text, str) for text in texts):
            raise UserError(f"Input {number} is {row!r:.80}. {remedy}")
        rows.append(texts)
        counts = (len(texts),)
    return rows


def _source(data: Data, workdir: Location) -> str:
    if isinstance(data, str | os.PathLike):
        return str(data)
    from debias_jax.storage.files import local_path
    from debias_jax.storage.locks import lock
    from debias_jax.tables import frames

    with lock(local_path(workdir)):
        return str(frames.store(data, local_path(workdir) / "data"))


def _as_tuple(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _columns(
    text: str | Sequence[str],
    label: str | Sequence[str] | None,
    id: str | None,
    encoding: str | None,
) -> "Columns":
    from debias_jax.data.formats.columns import Columns

    return Columns(_as_tuple(text), ",".join(_as_tuple(label or ())) or None, id, encoding=encoding)
