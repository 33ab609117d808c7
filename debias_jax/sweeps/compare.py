"""Compares finished runs: means over seeds, and paired intervals."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from debias_jax.metrics.intervals import interval
from debias_jax.runs.evaluation import averaged_sets
from debias_jax.runs.run_folder import RunFolder
from debias_jax.settings import DOMAIN_VARIANTS, Settings


@dataclasses.dataclass(frozen=True)
class SeedGroup:
    """The finished runs of one setting, by seed."""

    name: str
    settings: Settings
    runs: dict[int, RunFolder]

    @classmethod
    def of(cls, name: str, runs: Sequence[RunFolder]) -> "SeedGroup":
        return cls(name, runs[0].settings(), {run.settings().seed: run for run in runs})

    @property
    def first(self) -> RunFolder:
        return next(iter(self.runs.values()))

    def metric(self, split: str) -> str:
        """The split's headline figure, which is the mean of its examples' scores."""
        figures = self.first.metrics()[split]
        usual = "exact_match" if self.settings.metric == "triviaqa" else "f1"
        return next(name for name in ("adv_f1", "accuracy", usual, *figures) if name in figures)

    def by_seed(self, split: str, figure: str) -> list[float]:
        """One figure of `metrics.json`, from each run."""
        return [run.metrics()[split][figure] for run in self.runs.values()]

    @property
    def scored_sets(self) -> list[str]:
        """The splits of `metrics.json` that are no averages."""
        inputs = self.first.record()["inputs"]
        return [split for split in self.first.metrics() if split in inputs]

    def scores(self, split: str, seeds: Sequence[int]) -> np.ndarray:
        """`[seeds, examples]`, in percent."""
        parts = averaged_sets(self.scored_sets, self.settings).get(split, [split])
        runs = (self.runs[seed] for seed in seeds)
        rows = [[run.outcomes(part, ["score"])["score"] for part in parts] for run in runs]
        return 100 * np.array([np.concatenate(row) for row in rows])

    def reference(self, arms: Sequence["SeedGroup"]) -> "SeedGroup | None":
        """The arm that differs in one thing: the same variant trained plainly, or the baseline."""
        plain = {
            arm.settings.variant: arm
            for arm in arms
            if arm.settings.method == "none" and not arm.settings.train.only_unsolved
        }
        found = plain.get(self.settings.variant)
        if found is self and self.settings.variant in DOMAIN_VARIANTS:
            found = plain.get("baseline")
        return None if found is self else found


class Result(NamedTuple):
    """One setting's headline figure on one split, from each of its seeds."""

    arm: SeedGroup
    split: str
    values: list[float]
    interval: tuple[float, float]
    difference: tuple[float, float, float] | None
    """From the reference arm, on the seeds that both have, and its paired interval."""

    @property
    def mean(self) -> float:
        return statistics.fmean(self.values)

    @property
    def spread(self) -> float | None:
        return statistics.stdev(self.values) if len(self.values) > 1 else None


def compare(arms: Sequence[SeedGroup]) -> list[Result]:
    return [
        _result(arm, arm.reference(arms), split)
        for split in arms[0].first.metrics()
        for arm in arms
    ]


def _result(arm: SeedGroup, reference: SeedGroup | None, split: str) -> Result:
    scores = arm.scores(split, list(arm.runs))
    difference = None
    if reference and (seeds := sorted(arm.runs.keys() & reference.runs.keys())):
        paired = arm.scores(split, seeds) - reference.scores(split, seeds)
        difference = float(paired.mean()), *interval(paired)
    return Result(arm, split, arm.by_seed(split, arm.metric(split)), interval(scores), difference)
