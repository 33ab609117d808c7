"""Finds, with no list, the words that move a classifier more than the labels justify.

The model is a black box. Words are put into short sentences of the user's own rows: first five at a
time, then the likeliest alone, and last the finalists, into sentences that chose none of them.
"""

import collections
import dataclasses
import itertools
import logging
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from debias_jax.auditing.vocabulary import Cue, Vocabulary, is_part
from debias_jax.data import segments
from debias_jax.data.examples import TEXT_SEPARATOR
from debias_jax.data.sampling import some_of
from debias_jax.data.shortcut import Span, TextRow
from debias_jax.shortcuts import edits
from debias_jax.shortcuts.phrases import PhraseMatcher, Tokens
from debias_jax.shortcuts.snippets import gap_in, snippets
from debias_jax.text import excerpt

_log = logging.getLogger(__name__)

_HOST_WORDS, _WORDS_AT_ONCE = 6, 5
_MOST_CLASSES = 3
_CHOOSING_HOSTS, _CONFIRMING_HOSTS = 12, 40
_ERROR_SHARE, _SWEEP_SHARE = 0.04, 0.3
"""Of the budget of calls."""
_ROUNDS = (2, 0.35), (8, 0.4)
"""How many sentences each cue is put into, and the share of the calls left that this may take."""
_TWICE_FROM = 3
"""A word of so many rows is swept twice, in case one sentence hides it."""
_ROWS_WITHOUT_THE_CUE = 6
"""Of a finalist's real rows, how many are asked about with the cue taken out."""
_FALSE_ALARM = 0.05
_LEAST_EXCESS = 0.05
_EXAMPLES_SHOWN = 3


class Readings(NamedTuple):
    """What a model makes of some rows, as `[rows, outcomes]`."""

    probabilities: np.ndarray
    """Ones and zeros, if it gives answers alone."""
    answers: np.ndarray


Ask = Callable[[Sequence[TextRow]], Readings]


class _Hosts(NamedTuple):
    """Short sentences to which the model gives one answer, in two sets from different rows."""

    pattern: np.ndarray
    choosing: list[TextRow]
    confirming: list[TextRow]


class _Suspect(NamedTuple):
    cue: Cue
    hosts: _Hosts


class _Trial(NamedTuple):
    """A cue in some sentences, beside neutral words in the same places."""

    suspect: _Suspect
    pairs: list[tuple[TextRow, TextRow]]
    outcome: int
    """The one that it makes likelier by most."""
    shifts: np.ndarray
    flips: np.ndarray
    """`[2, sentences]`: whether the answer is that outcome, with the cue and with neutral words."""
    justified: float = 0.0
    excess: float = 0.0

    @property
    def score(self) -> float:
        """A standard normal, if the cue and the neutral words are alike."""
        return float(self.shifts.sum() / max(np.linalg.norm(self.shifts), 1e-9))


@dataclasses.dataclass
class Search:
    """One search of one model, which is asked about at most `max_calls` more inputs."""

    ask: Ask
    vocabulary: Vocabulary
    outcomes: Sequence[str]
    neutral_words: Sequence[str]
    max_calls: int
    _calls: set[tuple[str, ...]] = dataclasses.field(default_factory=set, init=False)
    _wanted: set[Cue] = dataclasses.field(default_factory=set, init=False)
    _tried: set[Cue] = dataclasses.field(default_factory=set, init=False)

    def run(self, scored: Sequence[TextRow], gold: np.ndarray) -> dict[str, Any]:
        """`leans_on` and `search` of `audit.json`. The model has answered `scored` already."""
        wrong = self.ask(scored).answers & ~gold
        errors = [
            (scored[at], int(wrong[at].argmax()))
            for at in np.flatnonzero(wrong.any(axis=1)).tolist()
        ]
        every_hosts = self._hosts({row.id for row, _ in errors})
        blamed = self._blamed(errors)
        suspects = [_Suspect(cue, hosts) for cue in blamed for hosts in every_hosts]
        suspects += self._sweep(every_hosts)
        for count, share in _ROUNDS:
            trials = self._try(suspects, share, choosing=count)
            suspects = [trial.suspect for trial in trials if trial.excess > 0]
        finalists = self._try(suspects, 1)
        needed = stats.norm.isf(_FALSE_ALARM / max(len(finalists) * len(self.outcomes), 1))
        confirmed = [t for t in finalists if t.score > needed and t.excess >= _LEAST_EXCESS]
        facts = {"calls": len(self._calls), "max_calls": self.max_calls}
        facts["cues_left_out"] = len(self._wanted - self._tried)
        facts |= {"cues_tried": len(self._tried), "finalists": len(finalists)}
        return {"leans_on": list(map(self._describe, self._grouped(confirmed))), "search": facts}

    def _hosts(self, proposing: set[str]) -> list[_Hosts]:
        """Sentences of each common class, on which the model agrees with the row's label."""
        rows, gold = self.vocabulary.rows, self.vocabulary.gold
        patterns, numbers, sizes = np.unique(gold, axis=0, return_inverse=True, return_counts=True)
        found, wanted = [], _CHOOSING_HOSTS + _CONFIRMING_HOSTS
        for number in np.argsort(-sizes, kind="stable")[:_MOST_CLASSES]:
            alike = [rows[at] for at in np.flatnonzero(numbers == number).tolist()]
            alike = [row for row in alike if row.id not in proposing]
            random.Random(0).shuffle(alike)
            first_of_each: dict[str, TextRow] = {}
            for snippet in snippets(alike[: 10 * wanted], _HOST_WORDS):
                first_of_each.setdefault(snippet.id, snippet)
            some = [*first_of_each.values()][: min(2 * wanted, self.max_calls // 12)]
            agrees = (self._ask(some).answers == patterns[number]).all(axis=1) if some else []
            hosts = list(itertools.compress(some, agrees))[:wanted]
            if choosing := len(hosts) * _CHOOSING_HOSTS // wanted:
                found.append(_Hosts(patterns[number], hosts[:choosing], hosts[choosing:]))
        return found

    def _blamed(self, errors: Iterable[tuple[TextRow, int]]) -> list[Cue]:
        """The word that each of the shortest errors most rests on, alone and in a phrase."""
        allowance, shortest = _ERROR_SHARE * self.max_calls, []
        for row, outcome in sorted(errors, key=lambda error: sum(map(len, error[0].texts))):
            texts = enumerate(row.texts)
            words = [Span(at, *span) for at, text in texts for span in edits.word_spans(text)]
            if (allowance := allowance - len(words) - 1) < 0:
                break
            shortest += [(row, outcome, words)] if words else []
        if not shortest:
            return []
        versions = [
            [row, *(edits.replaced(row, {w: ""}) for w in words)] for row, _, words in shortest
        ]
        scores = _log_odds(self._ask(list(itertools.chain(*versions))).probabilities)
        parts = np.split(scores, np.cumsum(list(map(len, versions)))[:-1])
        blamed = [
            cue
            for (row, outcome, words), part in zip(shortest, parts, strict=True)
            for cue in _heaviest(row, words, part[0, outcome] - part[1:, outcome])
        ]
        return [cue for cue in dict.fromkeys(blamed) if cue in self.vocabulary.columns]

    def _sweep(self, every_hosts: Sequence[_Hosts]) -> list[_Suspect]:
        """The words that the budget reaches, by how far the bags that they were in moved it."""
        vocabulary, ranked = self.vocabulary, []
        shares = 1 / np.arange(1, len(every_hosts) + 1)
        for hosts, share in zip(every_hosts, shares / shares.sum(), strict=True):
            cues = vocabulary.innocent_in(hosts.pattern)
            self._wanted.update(cues)
            common = [c for c in cues if len(vocabulary.rows_with(c)) >= _TWICE_FROM]
            first = [*vocabulary.lists, *common]
            queue = [*first, *random.Random(0).sample(common, len(common)), *cues[len(first) :]]
            bags = _bags(queue, int(share * _SWEEP_SHARE * self.max_calls))
            plain = list(itertools.islice(itertools.cycle(hosts.choosing), len(bags)))
            spelt = (segments.join(vocabulary.spellings[cue] for cue in bag) for bag in bags)
            filled = list(map(self._edited, plain, (bag[0].place for bag in bags), spelt))
            moves: dict[Cue, list[float]] = collections.defaultdict(list)
            if bags:
                after, before = (_log_odds(self._ask(r).probabilities) for r in (filled, plain))
                for bag, move in zip(bags, (after - before)[:, ~hosts.pattern], strict=True):
                    for cue in bag:
                        moves[cue].append(move.max())
            self._tried |= moves.keys()
            ranked += [
                (np.mean(found) * vocabulary.most_excess(cue, hosts.pattern), _Suspect(cue, hosts))
                for cue, found in moves.items()
            ]
        return [suspect for _, suspect in sorted(ranked, key=lambda pair: -pair[0])]

    def _try(
        self, suspects: Iterable[_Suspect], share: float, *, choosing: int = 0
    ) -> list[_Trial]:
        """The first suspects that a share of the calls left pays for, the worst leaning first.

        Args:
            choosing: In how many of the choosing sentences. With 0, in all the confirming ones.
        """
        limit = len(self._calls) + share * (self.max_calls - len(self._calls))
        calls = set(self._calls)
        planned: list[tuple[_Suspect, list[tuple[TextRow, TextRow]]]] = []
        for suspect in {(s.cue, id(s.hosts)): s for s in suspects}.values():
            hosts = suspect.hosts.choosing[-choosing:] if choosing else suspect.hosts.confirming
            pairs = self._pairs(suspect.cue, hosts)
            calls.update(row.texts for pair in pairs for row in pair)
            if len(calls) + (0 if choosing else _ROWS_WITHOUT_THE_CUE * (len(planned) + 1)) > limit:
                break
            planned += [(suspect, pairs)] if pairs else []
        if not planned:
            return []
        _log.info("Trying %d words and phrases alone", len(planned))
        readings = self._ask([row for _, pairs in planned for pair in pairs for row in pair])
        ends = np.cumsum([2 * len(pairs) for _, pairs in planned])[:-1]
        trials = []
        parts = (np.split(table, ends) for table in readings)
        for (suspect, pairs), probabilities, answers in zip(planned, *parts, strict=True):
            shifts = probabilities[::2] - probabilities[1::2]
            outcome = int(np.where(suspect.hosts.pattern, -np.inf, shifts.mean(axis=0)).argmax())
            flips = answers[:, outcome].reshape(-1, 2).T
            trials.append(_Trial(suspect, pairs, outcome, shifts[:, outcome], flips))
            self._tried.add(suspect.cue)
        # Until it is a finalist, a cue has the benefit of the doubt.
        shares = [0.0] * len(trials) if choosing else self._unexplained(trials)
        return sorted(map(self._weighed, trials, shares), key=lambda trial: -trial.excess)

    def _weighed(self, trial: _Trial, unexplained: float) -> _Trial:
        cue, outcome = trial.suspect.cue, trial.outcome
        justified = self.vocabulary.justified(cue, outcome, unexplained)
        excess = self.vocabulary.excess(cue, outcome, float(trial.shifts.mean()), justified)
        return trial._replace(justified=justified, excess=float(excess))

    def _unexplained(self, trials: Sequence[_Trial]) -> list[float]:
        """For each cue, the share of its rows with the outcome that lose it with the cue."""
        vocabulary, sets = self.vocabulary, []
        for trial in trials:
            agreeing, _ = vocabulary.rows_by_outcome(trial.suspect.cue, trial.outcome)
            rows = some_of([vocabulary.rows[at] for at in agreeing], _ROWS_WITHOUT_THE_CUE)
            sets.append([_without(row, trial.suspect.cue) for row in rows])
        if not any(sets):
            return [0.0] * len(trials)
        chances = self._ask(list(itertools.chain(*sets))).probabilities
        parts = np.split(chances, np.cumsum(list(map(len, sets)))[:-1])
        return [
            1 - part[:, trial.outcome].mean() if len(part) else 0.0
            for trial, part in zip(trials, parts, strict=True)
        ]

    def _pairs(self, cue: Cue, hosts: Sequence[TextRow]) -> list[tuple[TextRow, TextRow]]:
        """Each sentence that lacks the cue, with it and with as many neutral words."""
        spelling, pairs = self.vocabulary.spellings[cue], []
        for host in hosts:
            if cue.phrase not in segments.lower(host.texts[cue.place]):
                draw = random.Random(repr(host.texts))
                neutral = draw.choices(self.neutral_words, k=edits.word_count(spelling))
                versions = (spelling, segments.join(neutral))
                edited, control = (self._edited(host, cue.place, words) for words in versions)
                pairs.append((edited, control))
        return pairs

    def _edited(self, host: TextRow, place: int, words: str) -> TextRow:
        return edits.replaced(host, {gap_in(host, place, random.Random(repr(host.texts))): words})

    def _ask(self, rows: Sequence[TextRow]) -> Readings:
        self._calls.update(row.texts for row in rows)
        return self.ask(rows)

    def _grouped(self, trials: Sequence[_Trial]) -> list[list[_Trial]]:
        groups: list[list[_Trial]] = []
        for trial in trials:
            related = (
                group
                for group in groups
                if group[0].outcome == trial.outcome
                and self.vocabulary.are_related(group[0].suspect.cue, trial.suspect.cue)
            )
            if group := next(related, None):
                group.append(trial)
            else:
                groups.append([trial])
        return groups

    def _describe(self, group: Sequence[_Trial]) -> dict[str, Any]:
        trial, vocabulary = group[0], self.vocabulary
        cue, outcome = trial.suspect.cue, trial.outcome
        phrases = list(dict.fromkeys(member.suspect.cue.phrase for member in group))
        # A part of the cue, as one word of a phrase is, would match far more than the cue does.
        listed = [cue.phrase, *(phrase for phrase in phrases if not is_part(phrase, cue.phrase))]
        agreeing, against = vocabulary.rows_by_outcome(cue, outcome)
        strongest = np.argsort(-trial.shifts, kind="stable")[:_EXAMPLES_SHOWN]
        rates = (100 * trial.flips.mean(axis=1)).tolist()
        return {
            "cue": cue.phrase,
            "towards": self.outcomes[outcome],
            "related": phrases[1:],
            "shortcut": vocabulary.lists.get(cue) or Tokens.listing(listed, ()).spec,
            "excess": 100 * trial.excess,
            "effect": 100 * float(trial.shifts.mean()),
            "justified": 100 * trial.justified,
            "flips": dict(zip(("edited", "neutral"), rates, strict=True)),
            "sentences": len(trial.pairs),
            "rows": len(agreeing) + len(against),
            "rows_against": len(against),
            "examples": [_shown(vocabulary.rows[at]) for at in against[:_EXAMPLES_SHOWN]],
            "edits": [_shown(trial.pairs[at][0]) for at in strongest],
        }


def _heaviest(row: TextRow, words: Sequence[Span], drops: np.ndarray) -> Iterator[Cue]:
    """The word whose removal matters most, and that with a neighbour which matters half as much."""
    top = int(drops.argmax())
    for other in range(max(top - 1, 0), min(top + 2, len(words))):
        if 2 * drops[other] > drops[top] > 0:
            first, last = words[min(top, other)], words[max(top, other)]
            yield Cue(first.text, segments.lower(row.texts[first.text][first.start : last.end]))


def _without(row: TextRow, cue: Cue) -> TextRow:
    """A text that is nothing but the cue becomes a full stop, since a model may refuse no text."""
    matches = PhraseMatcher([cue.phrase])(row.texts[cue.place])
    rest = edits.replaced(row, {Span(cue.place, m.start, m.end): "" for m in matches})
    return rest._replace(texts=tuple(text.strip() or "." for text in rest.texts))


def _bags(cues: Sequence[Cue], most: int) -> list[list[Cue]]:
    """The first cues, a few at a time. Those of one bag belong in the same text of a pair."""
    kept = sorted(cues[: most * _WORDS_AT_ONCE], key=lambda cue: cue.place)
    bags = []
    for _, same_place in itertools.groupby(kept, key=lambda cue: cue.place):
        members = list(same_place)
        # Neighbours in a list are alike, and would all move the model together.
        count = -(-len(members) // _WORDS_AT_ONCE)
        bags += [members[start::count] for start in range(count)]
    return bags[:most]


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return special.logit(np.clip(probabilities, 1e-7, 1 - 1e-7))


def _shown(row: TextRow) -> dict[str, str]:
    return {"id": row.id, "text": excerpt(TEXT_SEPARATOR.join(row.texts))}
