"""Scores a file of predictions against a file of right answers. It does not import JAX."""

import functools
import logging
from collections.abc import Collection
from pathlib import Path

import numpy as np

from debias_jax.data import sources
from debias_jax.data.catalogue import CATALOGUE
from debias_jax.data.examples import Split, check_unique_ids
from debias_jax.data.formats.vqa import read_annotations
from debias_jax.data.loading import read_labelled_text, read_questions, read_split
from debias_jax.data.segments import is_unspaced
from debias_jax.errors import UserError
from debias_jax.metrics import hans, mlqa, squad, triviaqa, vqa
from debias_jax.metrics.problems import warn_of_constant
from debias_jax.storage.files import DataFile
from debias_jax.tables.reading import read_records
from debias_jax.text import list_some

_log = logging.getLogger(__name__)

_NLI_LABELS = (hans.ENTAILMENT, "neutral", "contradiction", hans.NON_ENTAILMENT)


def score(
    metric: str, gold: str, predictions: str, data_dir: Path | None, language: str | None = None
) -> dict[str, float]:
    if language and metric != "mlqa":
        raise UserError("--language is for --metric=mlqa. Change the metric, or leave it out.")
    file = DataFile.at(predictions)
    if metric == "hans":
        return _score_hans(read_split(read_labelled_text, gold, data_dir), file)
    if metric == "vqa":
        annotations = CATALOGUE[gold].needs if gold in CATALOGUE else None
        return _score_vqa(sources.locate(annotations or gold, data_dir), file)
    questions = read_split(read_questions, gold, data_dir, unanswerable=True).examples
    accepted = {example.id: example.accepted for example in questions}
    answers = file.read_json()
    if not isinstance(answers, dict) or not all(isinstance(a, str) for a in answers.values()):
        raise UserError(f'{file}: write predictions as {{"id": "answer text", ...}}.')
    if missing := _missing(accepted, answers, file):
        _log.warning("%s: %d missing, scored as wrong (%s)", file, len(missing), list_some(missing))
    warn_of_constant([answers.get(key) for key in accepted], [e.accepted[0] for e in questions])
    if metric == "mlqa":
        return squad.squad(accepted, answers, functools.partial(mlqa.normalize, language=language))
    if 2 * sum(is_unspaced(texts[0]) for texts in accepted.values()) > len(accepted):
        _log.warning("%s has answers without spaces. --metric=mlqa counts their characters.", gold)
    if metric == "adversarial_squad":
        return squad.adversarial_squad(accepted, answers)
    return squad.squad(accepted, answers, (triviaqa if metric == "triviaqa" else squad).normalize)


def _score_vqa(annotations: DataFile, file: DataFile) -> dict[str, float]:
    examples = read_annotations(annotations).examples
    try:
        pairs = [(str(row["question_id"]), row["answer"] + "") for row in file.read_json()]
    except (KeyError, TypeError) as error:
        raise UserError(
            f'{file}: write it as [{{"question_id": 1, "answer": "yes"}}, ...].'
        ) from error
    check_unique_ids((key for key, _ in pairs), str(file))
    answers = dict(pairs)
    _require_all([example.id for example in examples], answers, file)
    warn_of_constant([answers[e.id] for e in examples], [e.answer for e in examples])
    scores = [vqa.score_answer(answers[example.id], example.votes) for example in examples]
    return vqa.accuracy(scores, [example.answer_type for example in examples])


def _require_all(gold: Collection[str], predicted: Collection[str], file: DataFile) -> None:
    if missing := _missing(gold, predicted, file):
        raise UserError(
            f"{file}: {len(missing):,} rows are missing ({list_some(missing)}). Add them."
        )


def _missing(gold: Collection[str], predicted: Collection[str], file: DataFile) -> list[str]:
    missing = [key for key in gold if key not in predicted]
    if len(missing) == len(gold):
        raise UserError(f"{file}: none of its ids is in the gold file. Check that the two match.")
    return missing


def _score_hans(gold: Split, file: DataFile) -> dict[str, float]:
    """Reads HANS's own `pairID,gold_label` lines, or the output of `predict`."""
    ids = [example.id for example in gold.examples]
    labels = [example.label for example in gold.examples]
    heuristics = [example.group for example in gold.examples]
    check_unique_ids(ids, gold.source)
    if not set(labels) <= {hans.ENTAILMENT, hans.NON_ENTAILMENT}:
        raise UserError(f"{gold.source}: its labels are not HANS's two. Check --gold.")
    records = list(read_records(file))
    check_unique_ids(
        (str(record.get("pairID")) for record in records if "pairID" in record), str(file)
    )
    by_id = {str(record["pairID"]): record for record in records if "pairID" in record}
    _require_all(ids, by_id, file)
    rows = [by_id[key] for key in ids]

    classes = [label for label in _NLI_LABELS if f"probability_{label}" in rows[0]]
    if hans.ENTAILMENT in classes and len(classes) > 1:
        try:
            table = np.array([[float(row[f"probability_{c}"]) for c in classes] for row in rows])
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{file}: a probability is not a number ({error}). Mend it.") from error
        warn_of_constant(hans.two_way(hans.entailed_by_sum(table, classes)).tolist(), labels)
        return hans.hans_from_probabilities(labels, heuristics, table, classes)
    answers = [str(row.get("prediction", row.get("gold_label"))).strip().lower() for row in rows]
    for key, answer in zip(ids, answers, strict=True):
        if answer not in _NLI_LABELS:
            raise UserError(
                f"{file}, id {key}: {answer} is no label. Use {', '.join(_NLI_LABELS)}."
            )
    entailed = np.array(answers) == hans.ENTAILMENT
    warn_of_constant(hans.two_way(entailed).tolist(), labels)
    return hans.hans(labels, heuristics, entailed)
