"""What several configs share: each model's settings, at each size.

For entailment, the training settings follow `config.model`, so `--config.model=...` swaps them too.
"""

from ml_collections import ConfigDict, FieldReference

from debias_jax.config import follow

__all__ = [
    "MENDING",
    "NARROW_READER",
    "TINY_READER",
    "TRAINED_READER",
    "TWO_LAYER_BERT",
    "entailment_demo",
    "entailment_small",
    "set_entailment_models",
]

TWO_LAYER_BERT = "google/bert_uncased_L-2_H-128_A-2"
TRAINED_READER = "distilbert/distilbert-base-cased-distilled-squad"

NARROW_READER: dict[str, object] = {
    "words.vectors": "hub:sentence-transformers/all-MiniLM-L6-v2",
    "words.char_filters": 24,
    "words.max_chars": 10,
    "words.match_flag": True,
    "bidaf.lstm_width": 48,
    "bidaf.dense_width": 96,
    "bidaf.dropout": 0.1,
    "bidaf.connections": "residual",
    "train.steps": None,
    "train.batch_size": 32,
    "train.learning_rate": 4e-3,
    "train.schedule": "linear",
    "train.warmup": 0.03,
    "runtime.max_shapes": 8,
}
FROM_A_TRAINED_MODEL: dict[str, object] = {
    "transformer.keep_head": True,
    "train.schedule": "linear",
    "train.warmup": 0.1,
    "train.clip_norm": 1.0,
}
MENDING = FROM_A_TRAINED_MODEL | {
    "transformer.trained_layers": 1,
    "train.steps": None,
    "train.epochs": 1,
    "train.learning_rate": 5e-5,
    "runtime.max_shapes": 4,
}
"""One epoch of a trained model's top layer, so that a CPU can afford a whole table."""
TINY_READER = NARROW_READER | {
    "words.vectors": "generated:vectors:32",
    "words.char_filters": 8,
    "words.max_chars": 8,
    "bidaf.lstm_width": 16,
    "bidaf.dense_width": 32,
    "bidaf.dropout": 0.05,
    "transformer.encoder": "generated:encoder",
    "helpers.sentence_encoder": "generated:vectors:32",
    "train.epochs": 4,
    "train.learning_rate": 1e-2,
}


def _by_model(config: ConfigDict, coattention: object, transformer: object) -> FieldReference:
    return follow(config, "model", coattention=coattention, transformer=transformer)


def set_entailment_models(config: ConfigDict) -> None:
    """The paper's settings: appendix B for co-attention, and BERT's own for BERT."""
    config.words = {"vectors": "fasttext:crawl"}
    config.coattention = {"lstm_width": 200, "dense_width": 50}
    config.transformer = {"encoder": "google-bert/bert-base-uncased", "max_tokens": 128}
    config.train = {
        "batch_size": 32,
        "steps": _by_model(config, 180_000, None),
        "epochs": _by_model(config, None, 3),
        "learning_rate": _by_model(config, 1e-3, 5e-5),
        "schedule": _by_model(config, "exponential", "linear"),
        "warmup": _by_model(config, 0.0, 0.1),
        "clip_norm": _by_model(config, 5.0, 1.0),
        "weight_decay": _by_model(config, 0.0, 0.01),
    }


def entailment_small(config: ConfigDict) -> dict[str, object]:
    return {
        "words.vectors": f"hub:{TWO_LAYER_BERT}",
        "words.char_filters": 24,
        "words.max_chars": 10,
        "words.match_flag": True,
        "coattention.lstm_width": 48,
        "coattention.dropout": 0.1,
        "coattention.recurrent_dropout": 0.1,
        "transformer.encoder": TWO_LAYER_BERT,
        "train.max_examples": 57_032,
        "train.holdout": 3_000,
        "train.steps": None,
        "train.epochs": _by_model(config, 3, 1),
        "train.batch_size": 64,
        "train.learning_rate": _by_model(config, 3e-3, 3e-4),
        "train.schedule": "linear",
        "train.warmup": 0.1,
    }


def entailment_demo(config: ConfigDict) -> dict[str, object]:
    splits = [split for split in config.data if split != "ood"]
    return {f"data.{split}": f"generated:entailment:{split}" for split in splits} | {
        "words.vectors": "generated:vectors:32",
        "words.char_filters": 0,
        "words.match_flag": True,
        "coattention.lstm_width": 16,
        "coattention.dropout": 0.0,
        "transformer.encoder": "generated:encoder",
        "train.steps": None,
        "train.epochs": 4,
        "train.learning_rate": _by_model(config, 1e-2, 2e-3),
        "train.schedule": "linear",
    }
