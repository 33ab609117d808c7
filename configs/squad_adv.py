"""BiDAF on SQuAD, scored on Adversarial SQuAD (Clark et al. 2019, section 5.4 and table 5).

No preset: the paper's settings. Its published F1 is 75.9 on dev and 51.8 on AddSent.
:small     1.5 epochs of a narrow reader, with no large download. 10 to 20 minutes on one core.
:mend      A trained DistilBERT, whose answers are divided by the bias. Not the paper's setting.
:demo      Generated data and no network. Under a minute.

With --config.model=transformer the reader is DistilBERT. docs/results.md has the measured scores.
"""

from ml_collections import ConfigDict

from debias_jax.config import follow, with_preset
from debias_jax.presets import MENDING, NARROW_READER, TINY_READER, TRAINED_READER, TWO_LAYER_BERT

SPLITS = ("train", "dev", "add_sent", "add_one_sent")

MEND = MENDING | {
    "model": "transformer",
    "method": "divide_by_bias",
    "transformer.encoder": TRAINED_READER,
    "data.dev": "squad:dev[:20%]",
    "train.focus": 1_500,
}


def get_config(preset: str = "") -> ConfigDict:
    config = ConfigDict({"name": "squad_adv", "task": "spans", "model": "bidaf", "seed": 0})

    def by_model(bidaf: object, transformer: object) -> object:
        return follow(config, "model", bidaf=bidaf, transformer=transformer)

    config.method = "learned_mixin_h"
    config.bias = "tfidf_filtered"
    config.entropy_weight = 2.0
    config.data = {split: f"squad:{split}" for split in SPLITS}
    config.words = {"vectors": "fasttext:crawl"}
    config.bidaf = {"lstm_width": 100, "dense_width": 200, "dropout": 0.2}
    config.transformer = {"encoder": "distilbert/distilbert-base-uncased", "max_tokens": 384}
    config.train = {
        "steps": by_model(40_230, None),
        "epochs": by_model(None, 2),
        "batch_size": by_model(45, 16),
        "learning_rate": by_model(1e-3, 3e-5),
        "schedule": by_model("exponential", "linear"),
        "clip_norm": 5.0,
    }
    config.runtime = {"pack": by_model(False, True)}  # The paper batches by length.
    small = NARROW_READER | {
        "transformer.encoder": TWO_LAYER_BERT,
        "train.epochs": by_model(1.5, 1),
        "train.learning_rate": by_model(4e-3, 5e-4),
        "train.holdout": 2_000,
        "runtime.pack": True,
    }
    demo = TINY_READER | {f"data.{split}": f"generated:facts:{split}" for split in SPLITS}
    demo["train.learning_rate"] = by_model(1e-2, 3e-3)
    return with_preset(config, preset, small=small, mend=MEND, demo=demo)
