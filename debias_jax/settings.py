"""Every config key, with its type, its limits and its default. docs/configuration.md explains them.

The models' defaults are the paper's. What the parts' names mean is left to `runs.resolve`.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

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

Count = Annotated[int, Field(ge=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]

PLANTED_VARIANTS = ("indicator", "excluder", "dependent", "unbiased")
DOMAIN_VARIANTS = ("baseline", "moe_base", "moe_domain", "moe_adversarial", "adversarial")
HELD_OUT_TYPES = ("person", "location")

HOLDOUT = "holdout"
"""The training rows that are kept back to choose by. A run with no dev set calls them `dev`."""

_PARTS = ("task", "model", "bias", "method")
_MEMORY_KEYS = ("transformer.remat", "train.accumulation")
"""Keys that change a step's memory and not its result, so a resumed run may change them."""
_FOLDER = re.compile(r"(^|:)(?:/|~/|\.\./|[A-Za-z]:\\)(?:.*[/\\](?=.))?")
_FILE_IN_SPEC = re.compile(r"\.\w+(?::[\w.]+.*)?$")


def is_address(name: str) -> bool:
    """Whether a name is that of a user's part, as `package.module:object` or `path.py:object`."""
    return ":" in name


def code_file(name: str | None) -> Path | None:
    place = (name or "").rpartition(":")[0]
    return Path(place) if place.endswith(".py") else None


def without_folder(source: str) -> str:
    """A source, an address or a spec, with only the last part of a path that leads outside."""
    return _FOLDER.sub(r"\1", source.rstrip("/\\") or source, count=1)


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


def _from_json(value: object) -> object:
    return json.loads(value) if isinstance(value, str) else value or ()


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
    abstains: bool = False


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
    label_map: Annotated[tuple[tuple[str, str], ...], BeforeValidator(_from_json)] = ()
    """For a kept head: pairs of a model's label and the file's. "" is no label at all."""


class TrainSettings(Section):
    steps: Count | None = None
    epochs: Positive | None = None
    max_examples: Count | None = None
    focus: Count | None = None
    dev: Weight = 0
    holdout: Weight = 0
    split_by: Literal["normalized_text", "exact_text"] = "normalized_text"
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
    strength: Annotated[float, Field(ge=0, le=2)] | Literal["auto"] = 1.0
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
        if self.train.dev and self.data.get("dev"):
            raise ValueError("train.dev cuts a dev set, and data.dev names one; give only one")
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
    def has_dev_set(self) -> bool:
        return bool(self.train.dev) or any(map(self.is_in_domain, self.evaluation_sources))

    @property
    def holdout_name(self) -> str:
        return HOLDOUT if self.has_dev_set else "dev"

    @property
    def choosing_split(self) -> str:
        """The held-out rows on which a decision rule is fitted and training is stopped."""
        return self.holdout_name if self.train.holdout else "dev"

    @property
    def has_decision_rule(self) -> bool:
        return self.optimize in ("worst_group", "balanced") or self.max_fpr is not None

    @property
    def makes_choices(self) -> bool:
        """Whether the run fits a rule, or picks a step or a strength, on held-out rows."""
        has_rule = self.has_decision_rule or self.reader.abstains
        return has_rule or self.train.patience is not None or self.strength == "auto"

    @property
    def mends(self) -> bool:
        """Whether the run starts from a trained model, head and all."""
        return self.transformer.keep_head and self.model == "transformer"

    def with_keys(self, keys: Mapping[str, object]) -> "Settings":
        """A checked copy, with these dotted keys changed."""
        values = self.model_dump()
        for key, value in keys.items():
            section, _, name = key.rpartition(".")
            (values[section] if section else values)[name] = value
        return self.model_validate(values)

    def flat(self) -> dict[str, Any]:
        """Every value, under its dotted key."""
        values = self.model_dump(mode="json")
        flat = {key: value for key, value in values.items() if not isinstance(value, dict)}
        for section in values.keys() - flat.keys():
            flat |= {f"{section}.{key}": value for key, value in values[section].items()}
        return flat

    def identity(self) -> dict[str, Any]:
        """The dotted keys and values that make this run the run that it is."""
        changeable = ("runtime.", "with_baseline", *_MEMORY_KEYS)
        return {key: value for key, value in self.flat().items() if not key.startswith(changeable)}

    def portable(self, *more_keys: str) -> "Settings":
        """A copy that does not say where its files lie. A run knows them by their hashes.

        Args:
            more_keys: Others that may hold a path.
        """
        values = self.flat()
        names = [key for key in values if key.startswith("data.")]
        keys: dict[str, object] = {
            key: values[key] and without_folder(values[key])
            for key in (*names, "transformer.encoder", *more_keys)
        }
        keys["shortcuts"] = [
            without_folder(spec) if _FILE_IN_SPEC.search(spec) else spec for spec in self.shortcuts
        ]
        # Validation would give a part's file its whole path again.
        parts = {key: values[key] and without_folder(values[key]) for key in _PARTS}
        return self.with_keys(keys).model_copy(update=parts)
