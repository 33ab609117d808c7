"""The papers' variants of an experiment: changes to its data, its reader or its method."""

import dataclasses
import functools
import hashlib
import json
import struct
from collections.abc import Callable, Sequence
from pathlib import Path

import flax.linen as nn

from debias_jax.architectures.transformer import ReaderArchitecture
from debias_jax.data.examples import TextExample
from debias_jax.errors import UserError
from debias_jax.methods.domains import with_discriminator, with_experts
from debias_jax.models.experts import Discriminator, FirstTokenRouter, RecurrentRouter
from debias_jax.parts import Architecture, Method, Split
from debias_jax.parts.variant import Variant
from debias_jax.settings import DomainSettings, Settings

_SHIFTED = "ood"
_AGREEMENT = {"indicator": 0.8, "excluder": 0.03, "dependent": 0.9}
"""How often the first token names the example's own label."""
_RELIABLE_SHARE = 0.8


@dataclasses.dataclass(frozen=True)
class Planted(Variant):
    """A token that gives the label away, except in the shifted set (Clark et al., section 5.1)."""

    kind: str
    seed: int

    def edit(self, split: Split, name: str, labels: tuple[str, ...]) -> None:
        split.examples = plant(
            split.examples, self.kind, labels, seed=self.seed, shifted=name == _SHIFTED
        )


def plant(
    examples: Sequence[TextExample],
    variant: str,
    labels: Sequence[str],
    *,
    seed: int,
    shifted: bool,
) -> list[TextExample]:
    """Puts a class's digit before each hypothesis. If `shifted` or `unbiased`, it is random.

    `dependent` also appends 0, or for a fifth of the examples 1, and then the digit is random.
    An example's tokens depend on its text, its label and the seed alone.
    """
    # The paper's numbering: entailment, contradiction, neutral.
    classes = sorted(labels, key=lambda label: (label != "entailment", label))
    planted = []
    for example in examples:
        if example.label not in classes:
            raise UserError(
                f"Row {example.id} has the label {example.label}, so it can get no planted token. "
                f"With a variant, every split must use the labels {', '.join(labels)}."
            )
        gold = classes.index(example.label)
        reliability, agreement, choice = _uniforms(example, seed)
        unreliable = variant == "dependent" and reliability >= _RELIABLE_SHARE
        if shifted or unreliable or variant == "unbiased":
            token = int(choice * len(classes))
        elif agreement < _AGREEMENT[variant]:
            token = gold
        else:
            token = (gold + 1 + int(choice * (len(classes) - 1))) % len(classes)
        hypothesis = f"{token} {example.texts[-1]}"
        group = example.group
        if variant == "dependent":
            hypothesis += f" {unreliable:d}"
            group = f"indicator_{unreliable:d}"
        planted.append(example._replace(texts=(*example.texts[:-1], hypothesis), group=group))
    return planted


def _uniforms(example: TextExample, seed: int) -> list[float]:
    digest = hashlib.blake2b(json.dumps([seed, example.texts]).encode(), digest_size=12).digest()
    return [bits / 2**32 for bits in struct.unpack("<3I", digest)]


@dataclasses.dataclass(frozen=True)
class HeldOutType(Variant):
    """One type of question that only the shifted set has (Clark et al., section 5.5)."""

    kind: str
    vectors: str

    @property
    def sources(self) -> list[str]:
        return ["trec:train", self.vectors]

    def select(self, split: Split, name: str, source: str, data_dir: Path | None) -> None:
        from debias_jax.papers.question_types import types_for

        lost = [example.id for example in split.examples if not example.spans]
        split.drop(lost, "question(s) whose passage has no answer, dropped")
        types = types_for(split, source, self.vectors, data_dir)
        wanted = [(kind == self.kind) == (name == _SHIFTED) for kind in types]
        split.examples = [e for e, keep in zip(split.examples, wanted, strict=True) if keep]
        if not split.examples:
            raise UserError(f"{split.source}: no question has the type for {name}. Check the file.")


def planted_token(settings: Settings) -> Variant:
    return Planted(str(settings.variant), settings.seed)


def held_out_type(settings: Settings) -> Variant:
    return HeldOutType(str(settings.variant), settings.words.vectors)


def baseline() -> Variant:
    """Vasko's plain reader."""
    return Variant(drops_scored_contexts=True)


def moe_base(sizes: DomainSettings) -> Variant:
    """Experts under a recurrent gate, with the importance loss (Vasko, equation 5)."""
    router = functools.partial(RecurrentRouter, sizes.experts, sizes.gru_width)
    return _on_encoder(
        router, functools.partial(with_experts, importance_weight=sizes.importance_weight)
    )


def moe_domain(settings: Settings) -> Variant:
    """An expert for each domain, under a gate that learns to name it (Vasko, equation 8)."""
    domains = _domains(settings)
    router = functools.partial(FirstTokenRouter, len(domains), settings.domains.gate_width)
    return _on_encoder(router, functools.partial(with_experts, domains=domains, domain_weight=1.0))


def moe_adversarial(settings: Settings) -> Variant:
    """Experts under a gate that is kept from telling the domains apart (Vasko, equation 9)."""
    sizes = settings.domains
    router = functools.partial(FirstTokenRouter, len(_domains(settings)), sizes.gate_width)
    adapt_method = functools.partial(
        with_experts,
        importance_weight=sizes.importance_weight,
        adversarial_weight=sizes.adversarial_weight,
    )
    return _on_encoder(router, adapt_method)


def adversarial(settings: Settings) -> Variant:
    """A reader that hides the domain from a discriminator (Vasko, section 3.3.1)."""
    domains = _domains(settings)
    adapt_method = functools.partial(
        with_discriminator,
        domains=domains,
        discriminator=Discriminator(len(domains), settings.domains.discriminator_width),
        adversarial_weight=settings.domains.adversarial_weight,
    )
    return _on_encoder(None, adapt_method)


def _domains(settings: Settings) -> list[str]:
    if len(settings.training_sources) < 2:
        raise UserError(f"variant={settings.variant} needs two or more data.train_NAME sets.")
    return list(settings.training_sources)


def _on_encoder(
    router: Callable[[], nn.Module] | None, adapt_method: Callable[[Method], Method]
) -> Variant:
    """A variant that reads a transformer's states, with a mixture of experts if it has a router."""

    def adapt_model(architecture: Architecture) -> Architecture:
        if not isinstance(architecture, ReaderArchitecture):
            raise UserError("This variant needs model=transformer.")
        return dataclasses.replace(architecture, router=router)

    return Variant(drops_scored_contexts=True, adapt_model=adapt_model, adapt_method=adapt_method)
