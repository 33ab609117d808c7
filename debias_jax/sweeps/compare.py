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

    def reference(self, seed_groups: Sequence["SeedGroup"]) -> "SeedGroup | None":
        """The group that differs in one thing: its variant trained plainly, or the baseline."""
        plain = {
            seed_group.settings.variant: seed_group
            for seed_group in seed_groups
            if seed_group.settings.method == "none" and not seed_group.settings.train.only_unsolved
        }
        found = plain.get(self.settings.variant)
        if found is self and self.settings.variant in DOMAIN_VARIANTS:
            found = plain.get("baseline")
        return None if found is self else found


class Result(NamedTuple):
    """One setting's headline figure on one split, from each of its seeds."""

    seed_group: SeedGroup
    split: str
    values: list[float]
    interval: tuple[float, float]
    difference: tuple[float, float, float] | None
    """From the reference group, on the seeds that both have, and its paired interval."""

    @property
    def mean(self) -> float:
        return statistics.fmean(self.values)

    @property
    def spread(self) -> float | None:
        return statistics.stdev(self.values) if len(self.values) > 1 else None


def compare(seed_groups: Sequence[SeedGroup]) -> list[Result]:
    return [
        _result(seed_group, seed_group.reference(seed_groups), split)
        for split in seed_groups[0].first.metrics()
        for seed_group in seed_groups
    ]


def _result(seed_group: SeedGroup, reference: SeedGroup | None, split: str) -> Result:
    scores = seed_group.scores(split, list(seed_group.runs))
    difference = None
    if reference and (paired := _paired(seed_group, reference, split)).size:
        difference = float(paired.mean()), *interval(paired)
    return Result(
        seed_group,
        split,
        seed_group.by_seed(split, seed_group.metric(split)),
        interval(scores),
        difference,
    )


def _paired(seed_group: SeedGroup, reference: SeedGroup, split: str) -> np.ndarray:
    """The differences on the seeds that both have. An original is the same model at every seed."""
    ours, theirs = list(seed_group.runs), list(reference.runs)
    if seed_group.settings.method == "original":
        return seed_group.scores(split, ours[:1]) - reference.scores(split, theirs)
    seeds = sorted({*ours} & {*theirs})
    return seed_group.scores(split, seeds) - reference.scores(split, seeds)
