"""The plan of a sweep: its seed groups, one for each row of its table, and a job for each seed."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from debias_jax.errors import UserError
from debias_jax.runs.resolve import resolve
from debias_jax.runs.run_folder import RunFolder
from debias_jax.settings import Settings

PAPER_METHODS = ("none", "reweight", "bias_product", "learned_mixin", "learned_mixin_h")
_TUNED_WEIGHT_FACTORS = (0.25, 1, 4)
_TUNING_HOLDOUT = 0.05

Configure = Callable[[Mapping[str, object]], Settings]
"""Resolves a config with more overrides, so that keys which follow others do follow them."""


@dataclasses.dataclass(frozen=True)
class Job:
    """One run of a sweep."""

    seed_group: str
    settings: Settings
    folder: RunFolder

    @property
    def name(self) -> str:
        return f"{self.seed_group}/{self.folder.path.name}"


@dataclasses.dataclass(frozen=True)
class Plan:
    """The values that a sweep tries, and whether it chooses among them."""

    methods: Sequence[str] = PAPER_METHODS
    seeds: int = 1
    variants: Sequence[str] = ()
    entropy_weights: Sequence[float] = ()
    tune: bool = False
    max_drop: float | None = None
    plain_weights: Sequence[float] = ()

    def __post_init__(self) -> None:
        if self.max_drop is not None and not self.tune:
            raise UserError("--max_drop limits what --tune may choose. Add --tune.")
        if self.tune and len(self.variants) > 1:
            raise UserError("--tune chooses a method for one variant. Sweep each on its own.")

    def jobs(self, configure: Configure, workdir: Path) -> list[Job]:
        """Every run, seed by seed, so that a sweep which is cut short has whole comparisons."""
        seed_groups = self.seed_groups(configure)
        return [
            Job(seed_group, settings, RunFolder.in_sweep(workdir, seed_group, settings.seed))
            for with_one_seed in itertools.zip_longest(*seed_groups.values())
            for seed_group, settings in zip(seed_groups, with_one_seed, strict=True)
            if settings is not None
        ]

    def seed_groups(self, configure: Configure) -> dict[str, list[Settings]]:
        """Each group's settings for every seed, under the path of its folder."""
        seed_groups = {}
        has_ensemble = False
        variants: list[str | None] = [*self.variants] or [None]
        settings = list(itertools.product(variants, self.methods))
        if configure({}).mends and "original" not in self.methods and not self.tune:
            settings.insert(0, (variants[0], "original"))
        for variant, method in settings:
            keys = self._keys(configure, variant, method)
            default = configure(keys)
            resolved = resolve(default).method  # A wrong name is refused here.
            is_ensemble, seed_count = (
                resolved.is_ensemble,
                1 if resolved.is_untrained else self.seeds,
            )
            has_ensemble |= is_ensemble
            plain_weights = self.plain_weights if is_ensemble else ()
            for entropy_weight, plain_weight in itertools.product(
                self._entropy_weights(default), plain_weights or [default.plain_weight]
            ):
                weights = {"entropy_weight": entropy_weight, "plain_weight": plain_weight}
                seeds = range(default.seed, default.seed + seed_count)
                runs = [configure(keys | weights | {"seed": seed}) for seed in seeds]
                seed_groups[_group_name(variant, runs[0], default)] = runs
        if self.plain_weights and not has_ensemble:
            raise UserError(
                "--plain_weights is for an ensemble. Add bias_product or a learned mixin to "
                "--methods."
            )
        return seed_groups

    def settings_like(self, configure: Configure, run: Settings) -> Settings:
        """This sweep's settings, with `run`'s values for the keys that any sweep may vary."""
        varied = {
            "options.method": run.options.method,
            "entropy_weight": run.entropy_weight,
            "plain_weight": run.plain_weight,
            "seed": run.seed,
        }
        return configure(self._keys(configure, run.variant, run.method) | varied)

    def _keys(self, configure: Configure, variant: str | None, method: str) -> dict[str, object]:
        keys: dict[str, object] = {"method": method, "with_baseline": False}
        if variant:
            keys["variant"] = variant
        settings = configure(keys)
        if settings.method != configure({}).method:  # The options are for the config's method.
            keys["options.method"] = {}
        if self.tune and not (settings.bias or settings.shortcuts or settings.table.group):
            raise UserError("--tune needs a shortcut to choose against. Give one.")
        if self.tune and not settings.train.holdout:
            keys["train.holdout"] = _TUNING_HOLDOUT
        if self.tune and not settings.has_dev_set and settings.train.split_by != "exact_text":
            keys["train.dev"] = _TUNING_HOLDOUT  # Or the table would score the rows that choose.
        return keys

    def _entropy_weights(self, default: Settings) -> Sequence[float]:
        if default.method != "learned_mixin_h":
            return [default.entropy_weight]
        factors = _TUNED_WEIGHT_FACTORS if self.tune else [1]
        return self.entropy_weights or [factor * default.entropy_weight for factor in factors]


def _group_name(variant: str | None, settings: Settings, default: Settings) -> str:
    """A name such as `indicator/learned_mixin_h-0.5`. It leaves out the default weights."""
    name = settings.method.rpartition(":")[2]
    if settings.entropy_weight != default.entropy_weight:
        name += f"-{settings.entropy_weight:g}"
    if settings.plain_weight != default.plain_weight:
        name += f"-plain-{settings.plain_weight:g}"
    return f"{variant}/{name}" if variant else name
