"""The bottom-up top-down model on VQA-CP v2 (Clark et al. 2019, section 5.2 and table 3).

No preset: the paper's settings. Its published accuracy is 52.05. Unlike the paper, it
           holds 2% of the training questions out, since VQA-CP has no in-domain test set.
:small     A narrow model on easy-vqa, re-split with changed priors. About a minute.
           Unlike the paper's, its gate has a limit.
:demo      Generated data and no network. Under a minute.

docs/results.md has the measured scores.
"""

from ml_collections import ConfigDict

from debias_jax.config import with_preset

SPLITS = ("train", "dev", "ood")

SMALL = {f"data.{split}": f"changed_priors:{split}:easy_vqa:questions" for split in SPLITS} | {
    "vqa.features": "easy_vqa:images",
    "vqa.width": 64,
    "gate.limit": 1.5,
    "words.vectors": "generated:vectors:32",
    "train.batch_size": 128,
    "train.epochs": 15,
    "train.holdout": 0,
}
DEMO = {f"data.{split}": f"changed_priors:{split}:generated:scenes:all" for split in SPLITS} | {
    "vqa.features": "generated:regions",
    "vqa.width": 32,
    "words.vectors": "generated:vectors:16",
    "train.batch_size": 64,
    "train.epochs": 6,
    "train.learning_rate": 1e-2,
    "train.holdout": 0,
}


def get_config(preset: str = "") -> ConfigDict:
    config = ConfigDict({"name": "vqa_cp", "task": "vqa", "model": "updown", "seed": 0})
    config.method = "learned_mixin_h"
    config.bias = "question_type"
    config.entropy_weight = 0.36
    config.data = {"train": "vqa_cp:train", "dev": None, "ood": "vqa_cp:test"}
    config.words = {"vectors": "glove:6b"}
    config.vqa = {"features": "bottom_up:trainval", "width": 1024, "min_answer_count": 9}
    config.train = {"epochs": 15, "batch_size": 512, "clip_norm": 0.25}
    config.train.update(optimizer="adamax", learning_rate=2e-3, schedule="constant")
    # A model that inverts the prior scores well on the test set, and fails only in domain.
    config.train.holdout = 0.02
    return with_preset(config, preset, small=SMALL, demo=DEMO)
