"""Readers for several domains: experts and adversaries (Vasko, tables 3 and 4).

No preset: the paper's settings. MoE-Base's published F1 is 69.6 in domain and 48.8 out of it.
:small     One epoch of a 2-layer BERT on at most 7,500 questions of each set. About 5 minutes.
:mend      Starts from a DistilBERT that was trained on SQuAD. Not the report's setting.
:demo      Generated data and no network. Under a minute.

docs/results.md has the measured scores.
"""

from ml_collections import ConfigDict

from debias_jax.config import follow, with_preset
from debias_jax.presets import MENDING, TRAINED_READER, TWO_LAYER_BERT

IN_DOMAIN = ("squad", "newsqa", "natural_questions")
OUT_OF_DOMAIN = ("duorc", "race", "relation_extraction")

NARROW = {
    "domains.gru_width": 32,
    "domains.gate_width": 128,
    "domains.discriminator_width": 128,
    "train.steps": None,
    "train.schedule": "linear",
    "train.warmup": 0.1,
    "train.clip_norm": 1.0,
    "runtime.max_shapes": 2,
}
SAMPLED = NARROW | {
    "data.train_squad": "squad:train[:10%]",
    "data.train_newsqa": "mrqa:newsqa_dev[:80%]",
    "data.train_natural_questions": "mrqa:natural_questions_dev[:80%]",
    "reader.empty_windows": 0.25,
}
SMALL = SAMPLED | {
    "data.squad": "squad:dev[:20%]",
    "data.newsqa": "mrqa:newsqa_dev[80%:]",
    "data.natural_questions": "mrqa:natural_questions_dev[80%:]",
    "transformer.encoder": TWO_LAYER_BERT,
    "transformer.max_tokens": 128,
    "reader.max_question_tokens": 32,
    "reader.overlap": 32,
    "train.max_examples": 7_500,
    "train.epochs": 1,
    "train.learning_rate": 5e-4,
}
MEND = {
    **SAMPLED,
    **MENDING,
    "data.squad": "squad:dev[:2%]",
    "data.newsqa": "mrqa:newsqa_dev[97%:]",
    "data.natural_questions": "mrqa:natural_questions_dev[95%:]",
    "transformer.encoder": TRAINED_READER,
    "transformer.max_tokens": 256,
    "reader.overlap": 48,
    "runtime.max_shapes": 2,
    "train.max_examples": 300,
}
DEMO = (
    NARROW
    | {f"data.{prefix}{name}": None for prefix in ("", "train_") for name in IN_DOMAIN}
    | {f"data.{name}": None for name in OUT_OF_DOMAIN}
    | {f"data.{name}": f"generated:topics:{name}" for name in ("news", "wiki", "forum", "letters")}
    | {f"data.train_{name}": f"generated:topics:{name}_train" for name in ("news", "wiki", "forum")}
    | {
        "transformer.encoder": "generated:encoder",
        "helpers.sentence_encoder": "generated:vectors:32",
    }
    | {"train.epochs": 4, "train.learning_rate": 3e-3, "domains.gru_width": 8}
)


def get_config(preset: str = "") -> ConfigDict:
    config = ConfigDict({"name": "robust_qa", "task": "spans", "model": "transformer", "seed": 0})
    config.variant = "moe_base"
    config.method = "none"
    config.bias = "tfidf_filtered"
    config.entropy_weight = 2.0
    config.data = (
        {f"train_{name}": f"mrqa:{name}_train" for name in IN_DOMAIN}
        | {name: f"mrqa:{name}_dev" for name in IN_DOMAIN}
        | {name: f"robustqa:{name}" for name in OUT_OF_DOMAIN}
    )
    config.transformer = {"encoder": "distilbert/distilbert-base-uncased", "max_tokens": 384}
    config.train = {"max_examples": 50_000, "batch_size": 16, "learning_rate": 3e-5}
    config.train.schedule = "constant"
    steps = {"moe_base": 30_000, "moe_domain": 20_000, "moe_adversarial": 25_000}
    config.train.steps = follow(config, "variant", baseline=45_000, adversarial=45_000, **steps)
    return with_preset(config, preset, small=SMALL, mend=MEND, demo=DEMO)
