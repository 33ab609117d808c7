"""A plain and a debiased model side by side, on generated reviews. It needs no download.

Each review opens with a digit that gives its label away 80% of the time in training, and is
random in the shifted set. Under a minute on two cores. Both presets are this same run.
"""

from ml_collections import ConfigDict

from debias_jax.config import with_preset


def get_config(preset: str = "") -> ConfigDict:
    config = ConfigDict({"name": "quickstart", "task": "classification", "seed": 0})
    config.method = "bias_product"
    config.with_baseline = True
    config.bias = "first_token"
    config.entropy_weight = 0.01
    config.variant = "indicator"
    config.data = {
        "train": "generated:reviews:train",
        "dev": "generated:reviews:dev",
        "ood": "generated:reviews:shifted",
    }
    config.model = "coattention"
    config.words = {"vectors": "generated:vectors:32", "char_filters": 0}
    config.coattention = {"lstm_width": 16, "dropout": 0.0, "recurrent_dropout": 0.0}
    config.train = {"epochs": 4, "batch_size": 64, "learning_rate": 4e-3, "schedule": "linear"}
    return with_preset(config, preset, small={}, demo={})
