"""Tries a bank of cheap bias-only models on a table, each on rows that it has not seen."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from debias_jax.auditing import verdicts
from debias_jax.auditing.telling_cues import Cue, telling_cues
from debias_jax.auditing.trials import Check, Figure, Trial
from debias_jax.shortcuts import cue_model, cues, specs
from debias_jax.shortcuts.cue_model import CueTable, Labelled
from debias_jax.text import normalize_name

_CUES_SHOWN, _CUES_CHECKED = 15, 100
_UNBALANCED = 1.5
"""How many times as large as the smallest class the largest must be."""
_NO_EVIDENCE = 0.1


class _Seen(NamedTuple):
    """Which rows of each file have which cues."""

    names: list[tuple[str, str]]
    train: sparse.csr_matrix
    test: sparse.csr_matrix | None

    @classmethod
    def joined(cls, parts: Sequence["_Seen"]) -> "_Seen":
        names, trains, tests = zip(*parts, strict=True)
        test = None if tests[0] is None else sparse.hstack(tests, "csr")
        return cls([name for part in names for name in part], sparse.hstack(trains, "csr"), test)

    def take(self, columns: Sequence[int]) -> "_Seen":
        test = None if self.test is None else self.test[:, columns]
        return _Seen([self.names[at] for at in columns], self.train[:, columns], test)


def tokens_spec(tokens: Sequence[str]) -> str:
    return f"tokens:{','.join(dict.fromkeys(filter(_can_be_listed, tokens)))}"


def _can_be_listed(token: str) -> bool:
    return (
        "," not in token and "\0" not in token and token == token.encode(errors="ignore").decode()
    )


@dataclasses.dataclass(frozen=True)
class TableSearch:
    train: Labelled
    fields: Sequence[str]
    test: Labelled | None = None

    def bank(self) -> Iterator[Trial]:
        names = dict.fromkeys(name for row in self.train.examples for name in row.columns or ())
        kinds = ("first_token", "last_token", "length", "negation")
        narrow = [f"column:{name}" for name in names if name]
        narrow += [f"{kind}:{field}" for kind in kinds for field in self.fields]
        narrow += ["overlap"] if len(self.fields) > 1 else []
        yield from map(self.attempt, narrow)
        whole_texts = {f"field:{field}": self._see(f"field:{field}") for field in self.fields}
        for spec, seen in whole_texts.items():
            yield self._trial(spec, seen, cue_model.out_of_fold(seen.train, self.train))
        yield from self._token_trials(_Seen.joined(list(whole_texts.values())))

    def attempt(self, spec: str) -> Trial:
        seen = self._see(spec)
        return self._trial(spec, seen, cue_model.out_of_fold(seen.train, self.train))

    def _see(self, spec: str) -> _Seen:
        kind, argument = specs.split(spec)
        table = CueTable.of(cues.for_spec(spec, self.fields, self.train.examples), self.train)
        sources, tested = self.fields, self.test.examples if self.test else []
        if kind == "column":
            sources = [argument]
            if not any(normalize_name(argument) in (row.columns or ()) for row in tested):
                tested = []
        names = [cues.split_name(name, sources) for name in table.names]
        return _Seen(names, table.matrix, table.transform(tested) if tested else None)

    def _token_trials(self, every: _Seen) -> Iterator[Trial]:
        """The few strongest words and phrases, and the strongest of those that break."""
        seen = every.take([at for at, name in enumerate(every.names) if _can_be_listed(name[1])])
        most = max(8, 2 * len(self.train.labels))

        def select(rows: sparse.csr_matrix, classes: np.ndarray) -> list[int]:
            return [cue.column for cue in telling_cues(rows, classes, seen.names, most)]

        def trial(columns: list[int], evidence: np.ndarray) -> Trial:
            spec = tokens_spec([seen.names[at][1] for at in columns])
            return self._trial(spec, seen.take(columns), evidence)

        telling = telling_cues(seen.train, self.train.classes, seen.names, max(most, _CUES_CHECKED))
        if strongest := [cue.column for cue in telling[:most]]:
            # They are chosen afresh in each fold, or the choice would flatter them.
            yield trial(strongest, cue_model.out_of_fold(seen.train, self.train, select))
        broken = [cue.column for cue in telling if self._verdict(seen, cue) == "breaks"][:most]
        if broken and broken != strongest:
            yield trial(broken, cue_model.out_of_fold(seen.train[:, broken], self.train))

    def _trial(self, spec: str, seen: _Seen, evidence: np.ndarray) -> Trial:
        train, sizes = self.train, np.bincount(self.train.classes)
        factor = cue_model.calibration(evidence, train)
        evidence = factor * evidence
        predicted = (evidence + train.log_prior).argmax(axis=1)
        by_majority = 1.0 * (train.classes == sizes.argmax())
        gains = (predicted == train.classes) - by_majority
        balanced = _balanced_accuracy(evidence, train.classes)
        figures = [Figure.of("accuracy", by_majority.mean(), gains), balanced]
        if sizes.max() > _UNBALANCED * sizes.min():
            # With the prior, a shortcut to a rare class would always answer the commonest.
            predicted = np.where(_is_decided(evidence), evidence.argmax(axis=1), predicted)
            figures.reverse()
        telling = telling_cues(seen.train, train.classes, seen.names, _CUES_SHOWN)
        return Trial(
            spec,
            [train.labels[number] for number in predicted],
            predicted == train.classes,
            evidence.max(axis=1),
            figures,
            Check(balanced, self._test_figure(seen, factor)) if self.test else None,
            [self._describe(seen, cue) for cue in telling],
        )

    def _test_figure(self, seen: _Seen, factor: float) -> Figure | None:
        if self.test is None or seen.test is None:
            return None
        count = len(self.train.labels)
        evidence = cue_model.evidence(seen.train, self.train.classes, seen.test, count)
        present, classes = np.unique(self.test.classes, return_inverse=True)
        return _balanced_accuracy(factor * evidence[:, present], classes)

    def _verdict(self, seen: _Seen, cue: Cue) -> verdicts.Verdict:
        if self.test is None or seen.test is None:
            return "absent"
        here, there = _has(seen.train, cue), _has(seen.test, cue)
        if not there.any() or cue.favours not in self.test.classes:
            return "absent"
        return verdicts.judge(
            verdicts.association(here, self.train.classes == cue.favours),
            verdicts.association(there, self.test.classes == cue.favours),
        )

    def _describe(self, seen: _Seen, cue: Cue) -> dict[str, Any]:
        source, token = seen.names[cue.column]
        found: dict[str, Any] = {"token": token, "in": source}
        found |= {"label": self.train.labels[cue.favours], "rows": cue.rows, "share": cue.share}
        if self.test is not None and seen.test is not None:
            agrees = self.test.classes[_has(seen.test, cue)] == cue.favours
            found["test"] = {
                "rows": len(agrees),
                "share": 100 * float(agrees.mean()) if len(agrees) else None,
                "verdict": self._verdict(seen, cue),
            }
        return found


def _has(matrix: sparse.csr_matrix, cue: Cue) -> np.ndarray:
    return matrix[:, cue.column].toarray().ravel() > 0


def _is_decided(evidence: np.ndarray) -> np.ndarray:
    return np.ptp(evidence, axis=1) >= _NO_EVIDENCE


def _balanced_accuracy(evidence: np.ndarray, classes: np.ndarray) -> Figure:
    """Every class counts equally. Ties and noise count as chance."""
    sizes = np.bincount(classes)
    chance = 1 / len(sizes)
    hits = np.where(_is_decided(evidence), evidence.argmax(axis=1) == classes, chance)
    return Figure.of("balanced_accuracy", chance, (hits - chance) * sizes.mean() / sizes[classes])
