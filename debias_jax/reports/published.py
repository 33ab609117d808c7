"""The headline figures of the two papers, at their sizes, to print beside ours."""

from debias_jax.config import load_settings
from debias_jax.settings import Settings, is_address

_METHODS = ("none", "reweight", "bias_product", "learned_mixin", "learned_mixin_h")

# Clark et al. 2019, tables 2 to 6: a figure for each of the methods above.
_CLARK: dict[tuple[str, str | None], dict[str, tuple[float, ...]]] = {
    ("mnli_synthetic", "indicator"): {
        "ood": (69.36, 75.44, 76.27, 76.29, 76.77),
        "dev": (86.49, 82.74, 81.32, 81.35, 77.65),
    },
    ("mnli_synthetic", "excluder"): {
        "ood": (68.06, 70.36, 77.33, 77.80, 77.90),
        "dev": (83.56, 83.29, 80.41, 78.86, 78.57),
    },
    ("mnli_synthetic", "dependent"): {
        "ood": (63.23, 69.81, 71.85, 75.75, 75.79),
        "dev": (87.90, 85.50, 84.98, 77.70, 76.65),
    },
    ("mnli_synthetic", "unbiased"): {"ood": (78.94,), "dev": (78.94,)},
    ("vqa_cp", None): {"ood": (39.18, 40.06, 39.93, 48.69, 52.05)},
    ("hans", "coattention"): {
        "hans": (50.58, 52.85, 53.69, 51.65, 53.35),
        "dev": (78.73, 77.03, 76.63, 78.05, 74.50),
    },
    ("hans", "transformer"): {
        "hans": (62.40, 69.19, 67.92, 64.00, 66.15),
        "dev": (84.24, 83.54, 82.97, 84.29, 83.97),
    },
    ("squad_adv", "tfidf_filtered"): {
        "add_sent": (42.54, 41.55, 47.17, 42.25, 51.84),
        "add_one_sent": (53.91, 53.06, 57.74, 53.51, 60.66),
        "dev": (80.61, 80.59, 78.63, 80.39, 75.94),
    },
    ("squad_adv", "tfidf"): {
        "add_sent": (42.54, 42.74, 44.41, 42.00, 48.30),
        "add_one_sent": (53.91, 53.83, 55.73, 53.46, 58.26),
        "dev": (80.61, 80.51, 78.22, 80.46, 74.14),
    },
    ("triviaqa_cp", "location"): {
        "ood": (41.23, 40.14, 44.42, 41.15, 47.77),
        "dev": (59.27, 59.18, 60.02, 61.64, 57.74),
    },
    ("triviaqa_cp", "person"): {
        "ood": (39.69, 39.96, 40.58, 41.31, 44.37),
        "dev": (55.26, 55.38, 55.20, 56.08, 54.83),
    },
}

# Vasko, tables 3 and 4: F1 on each of these.
_SETS = ("squad", "newsqa", "natural_questions", "in_domain")
_SETS_OUT_OF_DOMAIN = ("duorc", "race", "relation_extraction", "out_of_domain")
_VASKO: dict[str | None, tuple[float, ...]] = {
    "baseline": (77.4, 57.9, 70.0, 71.0, 38.6, 40.0, 66.5, 48.4),
    "moe_base": (76.8, 57.2, 67.8, 69.6, 42.8, 36.4, 67.1, 48.8),
    "moe_domain": (76.9, 57.3, 68.3, 69.9, 42.6, 32.1, 67.5, 47.4),
    "moe_adversarial": (76.7, 57.6, 68.3, 69.9, 43.4, 34.6, 67.5, 48.6),
    "adversarial": (77.0, 56.9, 69.5, 70.7, 40.5, 33.5, 71.3, 48.5),
}


_SOURCES: dict[str, dict[str, str]] = {
    "squad_adv": {name: f"squad:{name}" for name in ("train", "dev", "add_sent", "add_one_sent")},
    "mnli_synthetic": {"train": "mnli:train", "dev": "mnli:dev", "ood": "mnli:dev"},
    "hans_bert": {"train": "mnli:train", "dev": "mnli:dev", "hans": "hans:test"},
    "hans_coattention": {"train": "mnli:train", "dev": "mnli:dev", "hans": "hans:test"},
    "vqa_cp": {"train": "vqa_cp:train", "ood": "vqa_cp:test"},
    "triviaqa_cp": {"train": "triviaqa_cp:train"}
    | dict.fromkeys(("dev", "ood"), "triviaqa_cp:dev"),
    "robust_qa": {f"train_{name}": f"mrqa:{name}_train" for name in _SETS[:-1]}
    | {name: f"mrqa:{name}_dev" for name in _SETS[:-1]}
    | {name: f"robustqa:{name}" for name in _SETS_OUT_OF_DOMAIN[:-1]},
}
"""The data that each experiment's figures are for."""


def published(settings: Settings, split: str) -> float | None:
    """A paper's figure, if it has one for this experiment, trained and scored on this data."""
    theirs = _SOURCES.get(settings.name, {})
    ours = {name: source for name, source in settings.data.items() if source}
    keys = theirs.keys() | ours.keys()
    if split in theirs:  # Otherwise it is an average, which every set has a part in.
        keys = {key for key in keys if key == split or key.startswith("train")}
    if (
        any(ours.get(key) != theirs.get(key) for key in keys)
        or any(is_address(name or "") for name in (settings.task, settings.model, settings.bias))
        or settings.shortcuts
        or settings.mends
        or settings.train.only_unsolved
        or settings.vqa.question_only
    ):
        return None
    if settings.name == "robust_qa":
        figures = _VASKO.get(settings.variant, ()) if settings.method == "none" else ()
        return dict(zip(_SETS + _SETS_OUT_OF_DOMAIN, figures, strict=False)).get(split)
    key = settings.name, settings.bias if settings.name == "squad_adv" else settings.variant
    if settings.name in ("hans_bert", "hans_coattention"):
        key = "hans", settings.model
    by_method = dict(zip(_METHODS, _CLARK.get(key, {}).get(split, ()), strict=False))
    figure = by_method.get(settings.method)
    return figure if figure and _has_the_papers_weights(settings) else None


def _has_the_papers_weights(settings: Settings) -> bool:
    if settings.plain_weight and settings.method not in ("none", "reweight"):
        return False
    if settings.method != "learned_mixin_h":
        return True
    theirs = load_settings(settings.name, {"variant": settings.variant})
    return settings.entropy_weight == theirs.entropy_weight
