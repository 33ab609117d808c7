"""Every config key, with its type, its limits and its default. docs/configuration.md explains them.

The models' defaults are the paper's. What the parts' names mean is left to `runs.resolve`.
"""

import itertools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    model_validator,
)

from debias_jax.storage.encoding import encoding_name
from debias_jax.storage.files import digest

Count = Annotated[int, Field(ge=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]

PLANTED_VARIANTS = ("indicator", "excluder", "dependent", "unbiased")
DOMAIN_VARIANTS = ("baseline", "moe_base", "moe_domain", "moe_adversarial", "adversarial")
HELD_OUT_TYPES = ("person", "location")

HOLDOUT = "holdout"
"""The part of the training data that is kept back. A run with no other dev set calls it `dev`."""

_PARTS = ("task", "model", "bias", "method")
_MEMORY_KEYS = {"transformer.remat": (False, True), "train.accumulation": range(1, 65)}
"""They change how much memory a step takes and not its result, so a resumed run may change them."""


def is_address(name: str) -> bool:
    """Whether it names a user's part, as `package.module:object` or `path.py:object`."""
    return ":" in name


def code_file(name: str | None) -> Path | None:
    place = (name or "").rpartition(":")[0]
    return Path(place) if place.endswith(".py") else None


def _located(name: str) -> str:
    """With a file's whole path, a run opens from any folder."""
    file = code_file(name)
    return f"{file.expanduser().absolute()}:{name.rpartition(':')[2]}" if file else name


PartName = Annotated[str, AfterValidator(_located)]


def _as_list(value: object) -> object:
    """A flag gives a list as JSON, or else one item."""
    if isinstance(value, str):
        return json.loads(value) if value.startswith('["') or value == "[]" else [value]
    return () if value is None else value


Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class OptionSettings(Section):
    """The keyword arguments of each part."""

    model: dict[str, JsonValue] = {}
    bias: dict[str, JsonValue] = {}
    method: dict[str, JsonValue] = {}


class GateSettings(Section):
    """A learned mixin's gate. The defaults are the paper's."""

    reads: Literal["hidden", "tokens"] = "hidden"
    limit: Positive | None = None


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
    trained_layers: Count | None = None
    keep_head: bool = False


class ReaderSettings(Section):
    overlap: Annotated[int, Field(ge=0)] = 128
    max_question_tokens: Count = 64
    max_answer_tokens: Count = 30
    empty_windows: Annotated[float, Field(ge=0, le=1)] = 1.0


class DomainSettings(Section):
    experts: Count = 6
    gru_width: Count = 512
    gate_width: Count = 1024
    discriminator_width: Count = 768
    importance_weight: Weight = 0.1
    adversarial_weight: Weight = 0.01


class VQASettings(Section):
    features: str = "bottom_up:trainval"
    width: Count = 1024
    min_answer_count: Count = 9
    question_only: bool = False


class HelperSettings(Section):
    """Pretrained models that label the data, and are not trained."""

    tagger: str = "dslim/bert-base-NER"
    sentence_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"


class TableSettings(Section):
    text: Annotated[Names, Field(max_length=2)] = ()
    label: str | None = None
    id: str | None = None
    encoding: Annotated[str, AfterValidator(encoding_name)] | None = None
    group: Names = ()


class TrainSettings(Section):
    steps: Count | None = None
    epochs: Positive | None = None
    max_examples: Count | None = None
    holdout: Weight = 0
    only_unsolved: bool = False
    patience: Count | None = None
    eval_every: Count | None = None
    batch_size: Count = 32
    accumulation: Count = 1
    optimizer: Literal["adam", "adamax"] = "adam"
    learning_rate: Positive = 1e-3
    schedule: Literal["exponential", "linear", "constant"] = "exponential"
    warmup: Rate = 0.0
    clip_norm: Positive = 5.0
    weight_decay: Weight = 0.0
    dtype: Literal["float32", "bfloat16"] = "float32"
    precision: Literal["default", "high", "highest"] = "default"

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.steps is None and self.epochs is None:
            raise ValueError("set steps or epochs")
        return self


class RuntimeSettings(Section):
    """How a run is carried out. These may change when it is resumed."""

    cpu_devices: Count | None = None
    max_shapes: Count = 32
    max_accelerator_shapes: Count = 4
    pack: bool = True
    """It decides which rows share a batch, so a run that has begun keeps its own."""
    eval_batch_size: Count = 64
    log_every: Count = 50
    checkpoint_every: Count = 1_000
    eval_at_checkpoints: bool = False

    def most_shapes(self, platform: str) -> int:
        limit = self.max_shapes if platform == "cpu" else self.max_accelerator_shapes
        return min(limit, self.max_shapes)


class Settings(Section):
    name: Annotated[str, Field(pattern=r"^[\w.-]+$")]
    task: PartName
    model: PartName
    bias: PartName | None = None
    shortcuts: Names = ()
    method: PartName
    options: OptionSettings = OptionSettings()
    entropy_weight: Weight = 0.0
    plain_weight: Weight = 0.0
    gate: GateSettings = GateSettings()
    optimize: Literal["worst_group", "balanced", "accuracy"] | None = None
    max_fpr: Annotated[float, Field(gt=0, lt=1)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    variant: str | None = None
    metric: Literal["squad", "triviaqa", "mlqa"] = "squad"
    with_baseline: bool = False
    data: dict[Annotated[str, Field(pattern=r"^\w+$")], str | None]
    table: TableSettings = TableSettings()
    words: WordSettings = WordSettings()
    bidaf: BiDAFSettings = BiDAFSettings()
    coattention: CoAttentionSettings = CoAttentionSettings()
    transformer: TransformerSettings = TransformerSettings()
    reader: ReaderSettings = ReaderSettings()
    domains: DomainSettings = DomainSettings()
    vqa: VQASettings = VQASettings()
    helpers: HelperSettings = HelperSettings()
    train: TrainSettings
    runtime: RuntimeSettings = RuntimeSettings()

    @model_validator(mode="after")
    def _has_data(self) -> Self:
        if not self.training_sources:
            raise ValueError("data.train must name the training data")
        if HOLDOUT in self.data:
            raise ValueError("data.holdout is the name of train.holdout's split; choose another")
        return self

    @property
    def training_sources(self) -> dict[str, str]:
        """By domain: `NAME` for the key `data.train_NAME`, and `train` for `data.train`."""
        keys = sorted(key for key in self.data if key.partition("_")[0] == "train")
        return {key.removeprefix("train_"): source for key in keys if (source := self.data[key])}

    @property
    def evaluation_sources(self) -> dict[str, str]:
        """The sets that are switched on, the in-domain ones first."""
        keys = [key for key in self.data if key.partition("_")[0] != "train"]
        keys.sort(key=lambda key: (not self.is_in_domain(key), key))
        return {key: source for key in keys if (source := self.data[key])}

    @property
    def sources(self) -> list[str]:
        return [*self.training_sources.values(), *self.evaluation_sources.values()]

    @property
    def is_generated(self) -> bool:
        return any("generated:" in source for source in self.sources)

    def is_in_domain(self, split: str) -> bool:
        return split in ("dev", "holdout", "in_domain", *self.training_sources)

    @property
    def holdout_name(self) -> str:
        return HOLDOUT if any(map(self.is_in_domain, self.evaluation_sources)) else "dev"

    @property
    def choosing_split(self) -> str:
        """The held-out rows on which a decision rule is fitted and training is stopped."""
        return self.holdout_name if self.train.holdout else "dev"

    @property
    def has_decision_rule(self) -> bool:
        return self.optimize in ("worst_group", "balanced") or self.max_fpr is not None

    def with_keys(self, keys: Mapping[str, object]) -> "Settings":
        """A checked copy, with these dotted keys changed."""
        values = self.model_dump()
        for key, value in keys.items():
            section, _, name = key.rpartition(".")
            (values[section] if section else values)[name] = value
        return self.model_validate(values)

    def identity(self) -> dict[str, object]:
        """The dotted keys and values that make this run the run that it is."""
        values = self.model_dump(mode="json", exclude={"runtime", "with_baseline"})
        flat = {key: value for key, value in values.items() if not isinstance(value, dict)}
        for section in values.keys() - flat.keys():
            flat |= {f"{section}.{key}": value for key, value in values[section].items()}
        for key in _PARTS:  # A project may move.
            if file := code_file(flat[key]):
                flat[key] = flat[key].replace(str(file), file.name)
        return {key: value for key, value in flat.items() if key not in _MEMORY_KEYS}

    def short_hash(self) -> str:
        # Without defaults, so that a key added in a later version leaves the hash alone.
        return digest(self.model_dump(exclude={"runtime"}, exclude_defaults=True))[:8]

    def short_hashes(self) -> Iterator[str]:
        """Its own, and then those of the same run under other settings for memory."""
        yield self.short_hash()
        for values in itertools.product(*_MEMORY_KEYS.values()):
            yield self.with_keys(dict(zip(_MEMORY_KEYS, values, strict=True))).short_hash()
