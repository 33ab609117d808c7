"""`build_triviaqa_cp` and `resplit`: the commands that make data sets with changed priors."""

import itertools
import logging
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sklearn.metrics import precision_recall_fscore_support

from debias_jax.data import changing_priors, sources
from debias_jax.data.formats import triviaqa, vqa
from debias_jax.data.loading import read_questions, read_split, read_visual_questions
from debias_jax.errors import UserError
from debias_jax.metrics.triviaqa import normalize
from debias_jax.papers import evidence, question_labels, question_types
from debias_jax.papers.question_labels import LabelledQuestion
from debias_jax.reports.document import Report, Section, Table
from debias_jax.runs import hardware
from debias_jax.settings import HELD_OUT_TYPES
from debias_jax.storage.files import DataFile, write_json
from debias_jax.storage.folders import require_free
from debias_jax.text import list_some

_log = logging.getLogger(__name__)

Records = list[dict[str, Any]]


def resplit(source: str, output: Path, seed: int, keep: float, data_dir: Path | None) -> Report:
    if not 0 <= keep <= 1:
        raise UserError(f"--keep={keep} is not a share. Give a number from 0 to 1.")
    parts = itertools.product(("train", "dev", "ood"), ("questions", "annotations"))
    require_free(output, [f"{name}_{part}.json" for name, part in parts], "--output")
    examples = read_split(read_visual_questions, source, data_dir).examples
    splits = changing_priors.resplit(examples, seed=seed, keep=keep)
    rows = []
    for name, questions in splits.items():
        vqa.write(output, name, questions)
        images = {question.image for question in questions}
        rows.append([name, f"{len(questions):,}", f"{len(images):,}"])
    dropped = (
        f"{len(examples) - sum(map(len, splits.values())):,} questions were dropped to skew them."
    )
    table = Table(["split", "questions", "images"], rows)
    return Report(f"Wrote {output}", [Section("", [table, dropped], in_terminal=True)])


def build_triviaqa_cp(
    source: str,
    output: Path,
    *,
    domain: str,
    labelled: str,
    test: str,
    categories: str | None,
    vectors: str,
    data_dir: Path | None,
) -> Report:
    """Writes `train.json` and `dev.json` in the release's format, and returns tables 9 and 10."""
    require_free(output, ["train.json", "dev.json"], "--output")
    sources.fetch_missing([labelled, test, vectors], data_dir)
    known, held = (
        question_labels.read_labelled(sources.locate(s, data_dir)) for s in (labelled, test)
    )
    table = question_labels.read_categories(categories) if categories else {}
    parts, questions = _with_passages(Path(source), domain)

    unseen = {tuple(normalize(q.question)) for q in held}
    usable, unlabelled = (
        [q for q in qs if tuple(normalize(q.question)) not in unseen] for qs in (known, questions)
    )
    _log.info(
        "%d labelled question(s) are also test questions, and left out", len(known) - len(usable)
    )
    if table and not any(question.aliases for question in usable):
        _log.warning("%s has no answers, so categories only shape the distant labels.", labelled)
    hardware.start_devices()
    words = question_types.load_vectors(vectors, data_dir, [*questions, *known, *held])
    classifier = question_types.TypeClassifier.fit(unlabelled, usable, table, words)

    for name, records in parts.items():
        if records:
            probabilities = classifier.probabilities(list(map(_question, records)))
            kinds = question_types.likeliest(probabilities)
            for record, kind, row in zip(records, kinds, probabilities.tolist(), strict=True):
                record |= {"QuestionType": kind, "QuestionTypeProbs": row}
        release = {"Data": records, "Split": name.capitalize(), "Version": 1.0}
        write_json(output / f"{name}.json", release, indent=None)
    stages = classifier.stages(held)
    if not any(question.aliases for question in held):
        del stages["Categories"], stages["Categories + patterns"]
    scores = _classifier_table(stages, [question.kind for question in held])
    return Report(
        f"Wrote {output}. Its question types are model-labelled.",
        [
            Section("The two hold-outs (table 9)", [_statistics(parts)], in_terminal=True),
            Section(
                f"On the {len(held):,} questions of {test} (table 10)", [scores], in_terminal=True
            ),
        ],
    )


def _with_passages(path: Path, domain: str) -> tuple[dict[str, Records], list[LabelledQuestion]]:
    """The records whose passage holds an answer, and all the questions."""
    if {".json"} & set(path.suffixes):  # It has passages already, and a quarter of them go to dev.
        examples = read_split(read_questions, str(path), None).examples
        if not any(example.passage for example in examples):
            raise UserError(f"{path} has no passages. Give the folder with qa/ and evidence/.")
        every = _records(path)
        dev = sources.parse(f"{path}[75%:]")
        kept = [
            (_with_document(r), dev.includes(e.context))
            for r, e in zip(every, examples, strict=True)
            if e.answers
        ]
        parts = {
            name: [r for r, side in kept if side == (name == "dev")] for name in ("train", "dev")
        }
    else:
        root = evidence.unpacked(DataFile.at(path).path)
        asked = {name: _records(root / "qa" / f"{domain}-{name}.json") for name in ("train", "dev")}
        documents = evidence.Documents(root)
        options = {name: evidence.candidates(documents, records) for name, records in asked.items()}
        if lost_files := sorted(documents.missing):
            count = f"{len(lost_files):,}"
            _log.warning("%s evidence file(s) are missing: %s", count, list_some(lost_files))
        ranker = evidence.fit_ranker(options["train"])
        every = asked["train"] + asked["dev"]
        parts = {
            name: [
                {key: record[key] for key in ("QuestionId", "Question", "Answer")} | passage
                for record, candidates in zip(records, options[name], strict=True)
                if (passage := evidence.best_passage(candidates, ranker))
            ]
            for name, records in asked.items()
        }
    if not any(parts.values()):
        raise UserError(f"{path}: no question has a passage with its answer. Check the evidence.")
    lost = len(every) - sum(map(len, parts.values()))
    _log.info(
        "%s of %s questions have no passage with an answer, and are dropped",
        f"{lost:,}",
        f"{len(every):,}",
    )
    return parts, list(map(_question, every))


def _with_document(record: dict[str, Any]) -> dict[str, Any]:
    """A passage that came with no document is the whole of an unknown one."""
    return {"Document": {}, "CharStart": 0, "CharEnd": len(record["Passage"])} | record


def _records(path: Path) -> Records:
    document = DataFile.at(path).read_json()
    records = document.get("Data") if isinstance(document, dict) else None
    if not records:
        raise UserError(f'{path}: it has no questions under "Data". Give one of TriviaQA\'s files.')
    triviaqa.from_records(records, str(path), labelled=True)  # It names what is wrong with them.
    return records


def _question(record: dict[str, Any]) -> LabelledQuestion:
    return LabelledQuestion(record["Question"], aliases=triviaqa.aliases(record))


def _statistics(parts: dict[str, Records]) -> Table:
    rows = []
    for kind in HELD_OUT_TYPES:
        train = [record for record in parts["train"] if record["QuestionType"] != kind]
        test = [record for record in parts["dev"] if record["QuestionType"] == kind]
        lengths = (
            statistics.fmean([len(evidence.TOKEN.findall(r[key])) for r in train + test] or [0])
            for key in ("Passage", "Question")
        )
        rows.append([kind, f"{len(train):,}", f"{len(test):,}", *(f"{n:.1f}" for n in lengths)])
    return Table(["held out", "train", "test", "passage tokens", "question tokens"], rows)


def _classifier_table(stages: dict[str, list[str]], gold: Sequence[str]) -> Table:
    rows = []
    for name, kinds in stages.items():
        *figures, _ = precision_recall_fscore_support(
            gold, kinds, labels=HELD_OUT_TYPES, average=None, zero_division=0
        )
        accuracy = statistics.fmean(a == b for a, b in zip(gold, kinds, strict=True))
        cells = (
            " / ".join(f"{100 * value:.1f}" for value in of_type)
            for of_type in zip(*figures, strict=True)
        )
        rows.append([name, f"{100 * accuracy:.1f}", *cells])
    return Table(["method", "accuracy", *(f"{kind} P / R / F1" for kind in HELD_OUT_TYPES)], rows)
