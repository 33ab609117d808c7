"""BiDAF on SQuAD, scored on Adversarial SQuAD (Clark et al. 2019, section 5.4 and table 5).

No preset: the paper's settings. Its published F1 is 75.9 on dev and 51.8 on AddSent.
:small     One epoch of a narrow reader, with no large download. About 5 minutes on two cores.
:demo      Generated data and no network. Under a minute.

docs/squad.md has the measured scores.
"""

from ml_collections import ConfigDict

from debias_jax.config import with_preset

NARROW = {
    "words.match_flag": True,
    "bidaf.connections": "residual",
    "train.steps": None,
    "train.batch_size": 32,
    "train.learning_rate": 4e-3,
    "train.schedule": "linear",
    "train.warmup": 0.03,
}
SMALL = NARROW | {
    "words.vectors": "hub:google/bert_uncased_L-2_H-128_A-2",
    "words.char_filters": 24,
    "words.max_chars": 10,
    "bidaf.lstm_width": 48,
    "bidaf.dense_width": 96,
    "bidaf.dropout": 0.05,
    "train.epochs": 1.5,
    "train.holdout": 2_000,
    "runtime.max_shapes": 8,
}
DEMO = NARROW | {
    "data.train": "generated:facts:train",
    "data.dev": "generated:facts:dev",
    "data.add_sent": "generated:facts:add_sent",
    "data.add_one_sent": "generated:facts:add_one_sent",
    "words.vectors": "generated:vectors:32",
    "words.char_filters": 8,
    "words.max_chars": 8,
    "bidaf.lstm_width": 16,
    "bidaf.dense_width": 32,
    "bidaf.dropout": 0.05,
    "train.epochs": 4,
    "train.learning_rate": 1e-2,
}


def get_config(preset: str = "") -> ConfigDict:
    config = ConfigDict({"name": "squad_adv", "task": "spans", "model": "bidaf", "seed": 0})
    config.method = "learned_mixin_h"
    config.bias = "tfidf_filtered"
    config.entropy_weight = 2.0
    config.data = {
        "train": "squad:train",
        "dev": "squad:dev",
        "add_sent": "squad:add_sent",
        "add_one_sent": "squad:add_one_sent",
    }
    config.words = {"vectors": "fasttext:crawl"}
    config.bidaf = {"lstm_width": 100, "dense_width": 200, "dropout": 0.2}
    config.train = {"steps": 40_230, "batch_size": 45, "learning_rate": 1e-3, "clip_norm": 5.0}
    return with_preset(config, preset, small=SMALL, demo=DEMO)
