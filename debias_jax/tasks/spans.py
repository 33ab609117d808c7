"""Extractive QA: the classes are the passage's words, once for the start and once for the end."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import scipy

from debias_jax.architectures.span_layout import Candidate, SpanLayout
from debias_jax.data import user_rows
from debias_jax.data.examples import QAExample, Split
from debias_jax.data.formats import questions
from debias_jax.data.formats.columns import Columns
from debias_jax.data.loading import read_questions, read_split
from debias_jax.data.words import tokenize, top_words
from debias_jax.metrics import mlqa, squad, triviaqa
from debias_jax.parts.encoded import Encoded, Outputs
from debias_jax.parts.task import Addresses, BiasPrediction, Outcome, Task
from debias_jax.ragged import Ragged
from debias_jax.settings import DOMAIN_VARIANTS, HELD_OUT_TYPES, Settings
from debias_jax.shortcuts import specs
from debias_jax.shortcuts.tfidf import TfidfBias
from debias_jax.storage.files import write_json
from debias_jax.storage.migrations import read_versioned, write_versioned
from debias_jax.tables.cells import Record
from debias_jax.tables.reading import is_table

_RULE = "reading_rule.json"
"""Among a model's assets, if it abstains or divides by a bias."""

_NORMALIZERS: dict[str, squad.Normalizer] = {
    "squad": squad.normalize,
    "triviaqa": triviaqa.normalize,
    "mlqa": mlqa.normalize,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class SpanTask(Task):
    """Finding a question's answer in a passage. Predictions are answers by id."""

    metric: str = "squad"
    """`squad` and `mlqa` go by F1, and `triviaqa` by exact match. Each has its normalisation."""
    max_span: int = 17
    """How many tokens after its start an answer may end."""
    layout: SpanLayout = dataclasses.field(default_factory=SpanLayout)
    """A transformer puts its windows here."""
    num_text_fields: int | None = 2
    abstains: bool = False
    """Whether it trains on the questions that have no answer."""
    no_answer_threshold: float | None = None
    """It gives no answer if the log-odds of that are higher. With None, it always answers."""
    divisor: TfidfBias | None = None
    bias_power: float = 0.0
    """Its probabilities are divided by those of `divisor`, to this power."""

    models: ClassVar[Addresses] = {
        "transformer": "debias_jax.architectures.transformer:ReaderArchitecture",
        "bidaf": "debias_jax.architectures.recurrent:BiDAFArchitecture",
    }
    biases: ClassVar[Addresses] = {
        "tfidf_filtered": "debias_jax.shortcuts.tfidf:filtered_sentence_bias",
        "tfidf": "debias_jax.shortcuts.tfidf:SentenceBias",
        "ner": "debias_jax.papers.taggers:EntityBias",
        "position": "debias_jax.shortcuts.word_groups:GroupBias",
    }
    methods: ClassVar[Addresses] = {
        **Task.methods,
        "divide_by_bias": "debias_jax.methods.plain:divide_by_bias",
    }
    shortcuts: ClassVar[Addresses] = specs.FOR_SPANS
    variants: ClassVar[Addresses] = {
        **{name: f"debias_jax.papers.variants:{name}" for name in DOMAIN_VARIANTS},
        **dict.fromkeys(HELD_OUT_TYPES, "debias_jax.papers.variants:held_out_type"),
    }
    data_selection: ClassVar[str | None] = "debias_jax.papers.probes:solved"

    def read(
        self, source: str, data_dir: Path | None, *, name: str, labelled: bool, columns: Columns
    ) -> Split:
        """A question with no answer is always scored, and is trained on if the reader abstains."""
        return read_split(
            read_questions,
            source,
            data_dir,
            labelled=labelled,
            columns=columns,
            unanswerable=self.abstains or name != "train",
        )

    def make_trainable(self, split: Split[QAExample]) -> None:
        lost = [
            example.id
            for example in split.examples
            if not example.spans and example.accepted != squad.UNANSWERABLE
        ]
        split.drop(lost, "question(s) with no placed answer, dropped from training")

    def encode(
        self,
        examples: Sequence[QAExample],
        featurizer: Any,
        biases: Sequence[Ragged] = (),
        *,
        training: bool = False,
    ) -> Encoded:
        biases = [self.divisor.predict(examples)] if self.divisor else biases
        return self.layout.encode(examples, featurizer, biases, training=training)

    def decode(
        self, examples: Sequence[QAExample], encoded: Encoded, outputs: Outputs
    ) -> dict[str, str]:
        found = self.candidates(examples, encoded, outputs)
        return {key: self.answer_from(candidate) for key, candidate in found.items()}

    def answer_from(self, candidate: Candidate) -> str:
        threshold = np.inf if self.no_answer_threshold is None else self.no_answer_threshold
        return "" if candidate.doubt > threshold else candidate.answer

    def candidates(
        self, examples: Sequence[QAExample], encoded: Encoded, outputs: Outputs
    ) -> dict[str, Candidate]:
        """Each question's likeliest answer, by id."""
        if self.bias_power:
            rows = enumerate(outputs["log_probs"])
            outputs = {"log_probs": [self._divided(scores, encoded, row) for row, scores in rows]}
        return self.layout.decode(examples, encoded, outputs, self.max_span)

    def save(self, assets: Path) -> None:
        if self.divisor or self.no_answer_threshold is not None:
            rule = {"no_answer_threshold": self.no_answer_threshold, "bias_power": self.bias_power}
            write_versioned(
                assets / _RULE, rule | {"divisor": self.divisor and self.divisor.record()}
            )

    def load(self, assets: Path) -> "SpanTask":
        if not (assets / _RULE).exists():
            return self
        rule = read_versioned(assets / _RULE)
        divisor = rule["divisor"] and TfidfBias.from_record(rule["divisor"])
        numbers = {key: rule[key] for key in ("no_answer_threshold", "bias_power")}
        return dataclasses.replace(self, divisor=divisor, **numbers)

    def score(self, examples: Sequence[QAExample], predictions: dict[str, str]) -> dict[str, float]:
        gold = {example.id: example.accepted for example in examples}
        if _has_variants(examples):
            return squad.adversarial_squad(gold, predictions)
        return squad.squad(gold, predictions, self._normalize)

    def score_answer(self, example: QAExample, answer: str) -> squad.AnswerScore:
        return squad.score_answer(answer, example.accepted, self._normalize)

    def outcomes(self, examples: Sequence[QAExample], predictions: dict[str, str]) -> list[Outcome]:
        """In an adversarial set, each original stands once, for its worst variant."""
        rows = {example.id: row for row, example in enumerate(examples)}
        if adversarial := _has_variants(examples):
            worst = squad.worst_variants({e.id: e.accepted for e in examples}, predictions)
            rows = {original: rows[variant] for original, variant in worst.items()}
        outcomes = []
        for key, row in rows.items():
            example = examples[row]
            answer = predictions[example.id]
            exact_match, f1 = self.score_answer(example, answer)
            gold = example.answers[0].text if example.answers else example.accepted[0]
            score = exact_match if self.metric == "triviaqa" and not adversarial else f1
            outcomes.append(Outcome(row, key, example.question, gold, answer, score))
        return outcomes

    def bias_shapes(self, examples: Sequence[QAExample]) -> list[tuple[int, ...]]:
        words = tokenize([example.passage for example in examples])
        return [(count, 2) for count in words.ids.lengths.tolist()]

    def bias_predictions(self, examples: Sequence[QAExample], bias: Ragged) -> list[BiasPrediction]:
        return [BiasPrediction(top.text, top.is_right) for top in top_words(examples, bias)]

    def check_output(self, path: Path, split: Split) -> None:
        if split.records and _wants_rows(path):
            user_rows.check(path, split, ["prediction"])
        else:
            super().check_output(path, split)

    def write_for_user(self, path: Path, split: Split, predictions: dict[str, str]) -> None:
        """Answers by id, or if the questions came as rows, a table of those."""
        if split.records and _wants_rows(path):
            user_rows.write(path, split, {"prediction": self.answers(split.examples, predictions)})
        else:
            write_json(path, predictions)

    def texts_in(self, records: Iterable[Record], columns: Columns) -> list[tuple[str, ...]]:
        if columns.text:
            return super().texts_in(records, columns)
        split = questions.from_rows(records, "The table", labelled=False)
        return [example.texts for example in split.examples]

    def example(self, key: str, texts: tuple[str, ...]) -> QAExample:
        question, passage = texts
        return QAExample(key, question, passage)

    def answers(self, examples: Sequence[QAExample], predictions: dict[str, str]) -> list[str]:
        return [predictions[example.id] for example in examples]

    def _divided(self, log_probs: np.ndarray, encoded: Encoded, row: int) -> np.ndarray:
        rows = np.array([row])
        _, (bias,), where, *_ = encoded.targets(rows, encoded.extent(rows))
        scores = log_probs[:, : bias.shape[-1]] - self.bias_power * bias[0]
        return (
            scipy.special.log_softmax(np.where(where[0], scores, -np.inf), axis=-1)
            if where.any()
            else scores
        )

    @property
    def _normalize(self) -> squad.Normalizer:
        return _NORMALIZERS[self.metric]


def configured(settings: Settings) -> SpanTask:
    """The task `spans`."""
    return SpanTask(metric=settings.metric, abstains=settings.reader.abstains)


def _wants_rows(output: Path) -> bool:
    return is_table(output) or output.suffix.lower() == ".jsonl"


def _has_variants(examples: Sequence[QAExample]) -> bool:
    """Whether some question is asked again under its id and a suffix, as in Adversarial SQuAD."""
    questions = {example.id: example.question for example in examples}
    groups = squad.group_variants(questions)
    return any(questions[v] == questions[key] for key, variants in groups.items() for v in variants)
