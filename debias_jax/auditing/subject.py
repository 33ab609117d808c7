"""The model that is audited: which rows it is scored on, and what it answers."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from debias_jax.auditing import answerers
from debias_jax.data import sources
from debias_jax.data.examples import Split, TextExample
from debias_jax.errors import UserError, suggest
from debias_jax.runs.run_folder import RunFolder
from debias_jax.shortcuts import stress
from debias_jax.shortcuts.stress import Answerer
from debias_jax.storage.files import folder_at
from debias_jax.text import normalize_name


@dataclasses.dataclass(frozen=True)
class Subject:
    name: str
    rows: list[int]
    """The rows that it is scored on."""
    answers: list[str]
    """For each of them."""
    model: Answerer | None = None
    """None for a column of predictions, which cannot answer an edited row."""
    own_labels: Sequence[str] = ()

    def in_terms_of(self, split: Split, labels: Sequence[str]) -> tuple["Subject", dict[str, str]]:
        """The same with the file's labels, and those of its own that are named otherwise."""
        gold = [split.examples[row].label for row in self.rows]
        names = answerers.match_labels(self.answers, gold, labels, self.own_labels)
        model = self.model

        def renamed(answers: Sequence[str]) -> list[str]:
            return [names.get(answer, answer) for answer in answers]

        same = Subject(
            self.name,
            self.rows,
            renamed(self.answers),
            model and (lambda rows: renamed(model(rows))),
        )
        return same, {k: v for k, v in names.items() if normalize_name(k) != normalize_name(v)}

    def scores(self, split: Split) -> dict[int, float]:
        pairs = zip(self.rows, self.answers, strict=True)
        return {row: stress.score(split.examples[row], answer) for row, answer in pairs}


def of_column(name: str, split: Split[TextExample]) -> Subject:
    """It takes the column out of the rows, since predictions are no shortcut."""
    key, others = normalize_name(name), [dict(row.columns or {}) for row in split.examples]
    if not any(key in cells for cells in others):
        hint = suggest(name, others[0]) if others[0] else "Add it to the file."
        raise UserError(f"{split.source} has no column {name} beside its text and label. {hint}")
    answers = {row: cell for row, cells in enumerate(others) if (cell := cells.pop(key, ""))}
    if not answers:
        raise UserError(f"{split.source}: its column {name} is empty. Fill it with predictions.")
    distinct = len(set(answers.values()))
    if distinct > max(2 * len({row.label for row in split.examples}), 10):
        raise UserError(
            f"{split.source}: its column {name} has {distinct:,} different values. "
            "Give --predictions a column of labels, not of scores."
        )
    split.examples = [r._replace(columns=c) for r, c in zip(split.examples, others, strict=True)]
    return Subject(f"the column {name}", list(answers), list(answers.values()))


def of_model(
    model: Any, split: Split, sample: list[int], data_dir: Path | None, *, trust_code: bool
) -> Subject:
    """From a function, or the name of a run, an export or a hub model.

    A run is scored on all the rows that it never saw, and any other model on `sample`.
    """
    rows, labels = sample, getattr(model, "labels", ())
    if isinstance(model, str | Path):
        from debias_jax.runs import exports

        if (run := RunFolder(folder_at(model))).is_started:
            rows = _unseen_rows(run, split)
        name = str(model)
        trained = exports.load(name, data_dir, trust_code=trust_code, configure_jax=False)
        _check_inputs(name, trained.task.labels, trained.task.text_counts, split)
        answer, labels = answerers.of_trained(trained), trained.task.labels
    elif hasattr(model, "forward") and hasattr(model, "state_dict"):
        raise UserError(
            f"A {type(model).__name__} reads tensors, not texts. Give a function that calls it, or "
            "the folder where `save_pretrained` wrote it and its tokenizer."
        )
    elif callable(function := getattr(model, "predict", model)):
        answer = answerers.of_function(function)
        name = getattr(model, "__name__", type(model).__name__)
    else:
        raise UserError(
            f"A {type(model).__name__} is no model. Give a name, a folder or a function."
        )
    answer = answerers.remembering(answer)
    return Subject(
        name, rows, list(answer([split.examples[r].texts for r in rows])), answer, labels
    )


def _check_inputs(name: str, labels: Sequence[str], counts: tuple[int, ...], split: Split) -> None:
    first = split.examples[0]
    if bool(labels) != isinstance(first, TextExample):
        kind, data = ("classifier", "questions") if labels else ("reader", "labelled text")
        raise UserError(f"{name} is not for {data}, which {split.source} holds. Is it a {kind}?")
    if len(first.texts) not in counts:
        raise UserError(f"{name} reads {counts[0]} text(s) a row. Give --text as many columns.")


def _unseen_rows(run: RunFolder, split: Split) -> list[int]:
    """All of another file, and of the run's own training file the rows that it held out."""
    from debias_jax.runs.evaluation import shortened

    settings, trained_on = run.settings(), run.record()["inputs"]["train"]
    rows = list(range(len(split.examples)))
    if trained_on["sha256"] != split.sha256:
        return rows
    # A table's ids may repeat, but rows of one text are all on one side of the hold-out.
    is_table = isinstance(split.examples[0], TextExample)
    keys = [shortened(" | ".join(e.texts)) if is_table else e.id for e in split.examples]
    given, held = sources.parse(trained_on["source"]), set()
    if settings.train.holdout:
        held = set(run.outcomes(settings.holdout_name)["text" if is_table else "id"])
    rows = [r for r in rows if keys[r] in held or not given.includes(split.examples[r].context)]
    if not rows:
        raise UserError(
            f"{run.path} held out none of these texts. Audit a file that it was not trained on, or "
            "give the --text that it had."
        )
    return rows
