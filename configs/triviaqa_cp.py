"""BiDAF on TriviaQA with one type of question held out (Clark et al. 2019, section 5.5, table 6).

No preset: the paper's settings. Its published exact match on held-out locations is 47.8.
:small     A narrow reader on one file, cut in two. About 3 minutes, after 10 for its tags.
:demo      Generated data and no network. Under a minute.

docs/results.md has the measured scores.
"""

from ml_collections import ConfigDict

from debias_jax.config import follow, with_preset
from debias_jax.presets import NARROW_READER, TINY_READER

KEPT = {"bidaf.connections": "highway", "bidaf.recurrent_dropout": 0.0}
SMALL = (
    NARROW_READER
    | KEPT
    | {"data.train": "triviaqa_cp:small[:75%]", "data.dev": "triviaqa_cp:small[75%:]"}
    | {"bidaf.dropout": 0.2, "train.epochs": 6, "runtime.max_shapes": 3, "runtime.pack": True}
)
DEMO = (
    TINY_READER
    | KEPT
    | {"data.train": "generated:trivia:train", "data.dev": "generated:trivia:dev"}
    | {"helpers.tagger": "generated:tagger", "train.epochs": 3}
)


def get_config(preset: str = "") -> ConfigDict:
    config = ConfigDict({"name": "triviaqa_cp", "task": "spans", "model": "bidaf", "seed": 0})
    config.variant = "location"
    config.metric = "triviaqa"
    config.method = "learned_mixin_h"
    config.bias = "ner"
    config.entropy_weight = follow(config, "variant", location=0.4, person=0.2)
    config.data = {"train": "triviaqa_cp:train", "dev": "triviaqa_cp:dev"}
    config.data.ood = config.data.get_oneway_ref("dev")
    config.words = {"vectors": "fasttext:crawl"}
    config.bidaf = {"lstm_width": 128, "dense_width": 256, "dropout": 0.2, "recurrent_dropout": 0.2}
    config.bidaf.connections = "highway"
    config.train = {"steps": 36_000, "batch_size": 45, "learning_rate": 1e-3, "clip_norm": 3.0}
    config.runtime = {"pack": False}  # The paper batches by length.
    return with_preset(config, preset, small=SMALL, demo=DEMO)
