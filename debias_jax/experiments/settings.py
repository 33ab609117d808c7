"""Every config key, with its type, its limits and its default. docs/configuration.md explains them.

The models' defaults are the paper's.
"""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from debias_jax.data.files import digest

Count = Annotated[int, Field(ge=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]

MethodName = Literal["none", "reweight", "bias_product", "learned_mixin", "learned_mixin_h"]

_CHOICES_BY_TASK: dict[str, dict[str, list[str | None]]] = {
    "spans": {"model": ["bidaf"], "bias": ["tfidf_filtered", "tfidf"], "variant": [None]},
    "classification": {"model": ["coattention", "transformer"], "bias": ["first_token", "overlap"]},
}


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class WordSettings(Section):
    vectors: str = "fasttext:crawl"
    char_filters: Annotated[int, Field(ge=0)] = 100
    max_chars: Count = 30
    match_flag: bool = False


class BiDAFSettings(Section):
    lstm_width: Count = 100
    dense_width: Count = 200
    dropout: Rate = 0.2
    recurrent_dropout: Rate = 0.0
    connections: Literal["none", "residual", "highway"] = "none"

    @model_validator(mode="after")
    def _links_fit(self) -> Self:
        if self.connections != "none" and self.dense_width != 2 * self.lstm_width:
            raise ValueError(f"{self.connections} links need dense_width={2 * self.lstm_width}")
        return self


class CoAttentionSettings(Section):
    lstm_width: Count = 200
    dense_width: Count = 50
    dropout: Rate = 0.2
    recurrent_dropout: Rate = 0.2


class TransformerSettings(Section):
    encoder: str = "google-bert/bert-base-uncased"
    max_tokens: Annotated[int, Field(ge=8)] = 128
    dropout: Rate | None = None
    remat: bool = False
    fused_attention: bool = False


class TrainSettings(Section):
    steps: Count | None = None
    epochs: Positive | None = None
    max_examples: Count | None = None
    holdout: Annotated[int, Field(ge=0)] = 0
    batch_size: Count = 32
    accumulation: Count = 1
    learning_rate: Positive = 1e-3
    schedule: Literal["exponential", "linear"] = "exponential"
    warmup: Rate = 0.0
    clip_norm: Positive = 5.0
    weight_decay: Weight = 0.0
    dtype: Literal["float32", "bfloat16"] = "float32"

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.steps is None and self.epochs is None:
            raise ValueError("set steps or epochs")
        return self


class RuntimeSettings(Section):
    """How a run is carried out. These may change when it is resumed."""

    cpu_devices: Count | None = None
    max_shapes: Count = 32
    eval_batch_size: Count = 64
    log_every: Count = 50
    checkpoint_every: Count = 1_000
    eval_at_checkpoints: bool = False


class Settings(Section):
    name: Annotated[str, Field(pattern=r"^[\w.-]+$")]
    task: Literal["spans", "classification"]
    model: Literal["bidaf", "coattention", "transformer"]
    bias: Literal["tfidf_filtered", "tfidf", "first_token", "overlap"]
    method: MethodName
    entropy_weight: Weight = 0.0
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    variant: Literal["indicator", "excluder", "dependent", "unbiased"] | None = None
    with_baseline: bool = False
    data: dict[Annotated[str, Field(pattern=r"^\w+$")], str | None]
    words: WordSettings = WordSettings()
    bidaf: BiDAFSettings = BiDAFSettings()
    coattention: CoAttentionSettings = CoAttentionSettings()
    transformer: TransformerSettings = TransformerSettings()
    train: TrainSettings
    runtime: RuntimeSettings = RuntimeSettings()

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if "train" not in self.sources:
            raise ValueError("data.train must name the training data")
        for key, choices in _CHOICES_BY_TASK[self.task].items():
            if (value := getattr(self, key)) not in choices:
                allowed = " or ".join(map(str, choices))
                raise ValueError(f"{key}={value} does not suit task={self.task}; use {allowed}")
        return self

    @property
    def sources(self) -> dict[str, str]:
        """The source of each split that is switched on, the in-domain ones first."""
        order = sorted(self.data, key=lambda split: (split != "train", split != "dev", split))
        return {split: source for split in order if (source := self.data[split])}

    def identity(self) -> dict[str, object]:
        """The dotted keys and values that make this run the run that it is."""
        values = self.model_dump(mode="json", exclude={"runtime", "with_baseline"})
        flat = {key: value for key, value in values.items() if not isinstance(value, dict)}
        for section in values.keys() - flat.keys():
            flat |= {f"{section}.{key}": value for key, value in values[section].items()}
        return flat

    def short_hash(self) -> str:
        # Without defaults, so that a key added in a later version leaves the hash alone.
        return digest(self.model_dump(exclude={"runtime"}, exclude_defaults=True))[:8]
