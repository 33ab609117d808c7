"""The bias that a shortcut spec gives a classifier: out-of-fold and calibrated."""

import dataclasses

import numpy as np

from debias_jax.data.corpus import Corpus
from debias_jax.errors import UserError
from debias_jax.shortcuts import cue_model, cues, specs


@dataclasses.dataclass(frozen=True)
class CueBias:
    spec: str
    text_columns: tuple[str, ...] = ()

    def fit_predict(self, corpus: Corpus) -> dict[str, np.ndarray]:
        train = cue_model.Labelled.of(corpus.train, corpus.labels)
        fields = cues.field_names(self.text_columns, len(corpus.train[0].texts))
        table = cue_model.CueTable.of(cues.for_spec(self.spec, fields, corpus.train), train)
        if not table.names and specs.split(self.spec)[0] in ("regex", "tokens", "wordlist"):
            raise UserError(
                f"The shortcut {self.spec} is in fewer than two training rows. Check its spelling. "
                "A regex minds case, unless it starts with (?i)."
            )
        evidence = {"train": cue_model.out_of_fold(table.matrix, train)} | {
            name: cue_model.evidence(
                table.matrix, train.classes, table.transform(split.examples), len(train.labels)
            )
            for name, split in corpus.splits.items()
            if name != "train"
        }
        return cue_model.calibrated(evidence, train)

    def cache_key(self, corpus: Corpus) -> object:
        return [self.spec, specs.phrases(self.spec), self.text_columns]
