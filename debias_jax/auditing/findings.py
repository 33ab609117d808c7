"""What `audit.json` says of the trials, and which shortcuts it recommends. Figures are percents."""

import dataclasses
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from debias_jax.auditing.trials import GainEstimate, Trial, merge_repeats
from debias_jax.data.examples import TEXT_SEPARATOR, MultiLabelExample, QAExample
from debias_jax.data.shortcut import Shortcut
from debias_jax.metrics.intervals import wilson
from debias_jax.shortcuts.phrases import Tokens
from debias_jax.shortcuts.stress import Row
from debias_jax.text import excerpt

_log = logging.getLogger(__name__)

_RIGHT_SHOWN, _WRONG_SHOWN, _LONGEST_TEXT = 3, 2, 300


@dataclasses.dataclass(frozen=True)
class Findings:
    """The trials of an audit, sorted by what they showed."""

    found: list[Trial]
    """Those that beat their baseline by more than luck, the strongest first."""
    not_found: list[Trial]
    whole_text: list[Trial]
    """The bags of words of a lone text column, which are the task and no shortcut."""
    count: int
    user_specs: Collection[str]

    @classmethod
    def of(cls, trials: Iterable[Trial], user_specs: Collection[str]) -> "Findings":
        tried: dict[tuple[str, str | None], Trial] = {}
        whole_text = []
        for trial in trials:
            _log.info("%5.1f  %s", 100 * trial.figures[0].value, trial.spec)
            is_task = trial.shortcut.is_whole_text and len(trial.shortcut.fields) == 1
            if is_task and trial.spec not in user_specs:
                whole_text.append(trial)
            else:
                tried.setdefault((trial.spec, trial.label), trial)
        qualified = [trial for trial in tried.values() if trial.qualifying(len(tried))]
        not_found = [trial for trial in tried.values() if not trial.qualifying(len(tried))]

        def stands_apart(trial: Trial) -> bool:
            """A reader's two shortcuts are never one, and the user's are always shown."""
            return trial.spec in user_specs or not trial.shortcut.fields

        found = [trial for trial in qualified if stands_apart(trial)]
        found += merge_repeats([trial for trial in qualified if not stands_apart(trial)])
        found.sort(key=lambda trial: (trial.copies_label, -trial.figures[0].value))
        return cls(found, not_found, whole_text, len(tried), user_specs)

    def describe(self, rows: Sequence[Row]) -> dict[str, Any]:
        """`rows` are the training rows."""
        return {
            "shortcuts": [_describe(trial, self.count, rows) for trial in self.found],
            "not_found": [
                _summary(t) | {"given_by_user": t.spec in self.user_specs} for t in self.not_found
            ],
        }

    @property
    def usable(self) -> list[Trial]:
        return [trial for trial in self.found if not trial.copies_label]

    def breaking(self) -> list[Shortcut]:
        """The shortcuts that break in the test file. Of a list of words, only the words that do."""
        whole, words = [], []
        for trial in self.usable:
            if trial.check and trial.check.verdict == "breaks" and not _words(trial, "holds"):
                whole.append(trial)
            else:
                words += _words(trial, "breaks")
        covered = {cue["token"] for trial in whole for cue in trial.cues}
        shortcuts = [trial.shortcut for trial in whole]
        if rest := [word for word in words if word not in covered and Tokens.can_list(word)]:
            shortcuts.append(Tokens.listing(rest, self.found[0].shortcut.fields))
        return list({shortcut.spec: shortcut for shortcut in shortcuts}.values())

    def recommend(self, leans_on: Mapping[str, bool] | None) -> list[str]:
        """The specs that are worth training against. Without a test file there is none.

        Args:
            leans_on: Whether the audited model does, for each spec that could be tested on it.
                Without a model, those that break are recommended.
        """
        breaking = [shortcut.spec for shortcut in self.breaking()]
        if leans_on is None:
            return breaking
        suspects = dict.fromkeys([*breaking, *leans_on])
        return [s for s in suspects if leans_on.get(s) and (s in breaking or self._is_suspect(s))]

    def _is_suspect(self, spec: str) -> bool:
        """Whether the test file gives no reason to take a cue for real signal."""
        trials = [trial for trial in (*self.found, *self.not_found) if trial.spec == spec]
        return bool(trials) and not any(map(self._may_be_signal, trials))

    def _may_be_signal(self, trial: Trial) -> bool:
        if trial.check is None or trial.copies_label:
            return True
        if trial.check.verdict == "holds" or _cues(trial, "holds"):
            return True
        # Too few test rows to judge by are reason enough, unless the user named the shortcut.
        return trial.check.verdict == "unclear" and trial.spec not in self.user_specs


def _cues(trial: Trial, verdict: str) -> list[str]:
    """The telling cues that have this verdict in the test file."""
    return [c["token"] for c in trial.cues if "test" in c and c["test"]["verdict"] == verdict]


def _words(trial: Trial, verdict: str) -> list[str]:
    """The same for a list of words, of which some can be recommended without the rest."""
    return _cues(trial, verdict) if trial.shortcut.phrases else []


def _summary(trial: Trial) -> dict[str, Any]:
    label = {} if trial.label is None else {"label": trial.label}
    return {"spec": trial.spec} | label | {f.name: 100 * f.value for f in trial.figures}


def _describe(trial: Trial, count: int, rows: Sequence[Row]) -> dict[str, Any]:
    accuracy = next(figure for figure in trial.figures if figure.name == "accuracy")
    qualifying = trial.qualifying(count) or accuracy
    surest = np.argsort(-trial.confidence, kind="stable")
    right, wrong = surest[trial.is_right[surest]], surest[~trial.is_right[surest]]
    shown = [*right[:_RIGHT_SHOWN], *wrong[:_WRONG_SHOWN]]
    found = _summary(trial) | {
        "interval": _interval(accuracy, len(rows)),
        "baseline": 100 * accuracy.baseline,
        "qualified_by": {
            "figure": qualifying.name,
            "interval": _interval(qualifying, len(rows)),
            "gain": 100 * qualifying.gain,
        },
        "copies_label": trial.copies_label,
        "tokens": trial.cues,
        "examples": [_example(rows[row], trial.answers[row], trial.label) for row in shown],
        "also": trial.also,
    }
    if check := trial.check:
        found["test"] = {
            "figure": check.train.name,
            "train_gain": 100 * check.train.gain,
            "test_gain": 100 * check.test.gain if check.test else None,
            "verdict": check.verdict,
        }
    return found


def _interval(figure: GainEstimate, rows: int) -> list[float]:
    if figure.name == "accuracy":
        return list(wilson(round(figure.value * rows), rows)[1:])
    ends = np.clip(np.add(figure.baseline, figure.strength[1:]), 0, 1)
    return [100 * float(end) for end in ends]


def _example(row: Row, answer: str, label: str | None) -> dict[str, str]:
    text = TEXT_SEPARATOR.join(row.texts)
    if isinstance(row, QAExample):
        text, gold = row.question, row.accepted[0]
    elif isinstance(row, MultiLabelExample):
        gold = str(label) if label in row.labels else f"not {label}"
    else:
        gold = str(row.label)
    cells = {"id": row.id, "text": text, "gold": gold, "shortcut": answer}
    return {key: excerpt(cell, _LONGEST_TEXT) for key, cell in cells.items()}
