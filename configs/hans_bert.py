"""BERT on MNLI, scored on HANS (Clark et al. 2019, section 5.3, tables 4 and 8).

No preset: the paper's settings. Its published accuracy is 66.2 on HANS and 84.0 on MNLI.
:small     One epoch of a 2-layer BERT on 57,032 pairs. About 2 minutes on one core.
:mend      Mends a trained entailment model, which saw SNLI too. Not the paper's setting.
:demo      Generated data and no network. Under a minute.

docs/results.md has the measured scores.
"""

from ml_collections import ConfigDict

from debias_jax.config import with_preset
from debias_jax.presets import (
    MENDING,
    TWO_LAYER_BERT,
    entailment_demo,
    entailment_small,
    set_entailment_models,
)

MEND = MENDING | {
    "method": "bias_product",
    "transformer.encoder": "cross-encoder/nli-MiniLM2-L6-H768",
    "transformer.trained_layers": 2,
    "words.vectors": f"hub:{TWO_LAYER_BERT}",
    "train.learning_rate": 1e-4,
    "train.focus": 5_500,
}


def get_config(preset: str = "") -> ConfigDict:
    config = ConfigDict({"name": "hans_bert", "task": "classification", "seed": 0})
    config.model = "transformer"
    config.method = "learned_mixin_h"
    config.bias = "overlap"
    config.entropy_weight = 0.03
    config.data = {"train": "mnli:train", "dev": "mnli:dev", "hans": "hans:test"}
    set_entailment_models(config)
    small, demo = entailment_small(config), entailment_demo(config)
    return with_preset(config, preset, small=small, mend=MEND, demo=demo)
