"""Turns a config's names into parts, be they built in or a user's, and checks their kinds.

Nothing that trains or predicts compares those names.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

from debias_jax.addresses import PartSpec
from debias_jax.architectures.user_module import SUPPLIED, UserModule, constructor, is_flax_module
from debias_jax.data.corpus import Corpus
from debias_jax.data.formats.columns import Columns
from debias_jax.errors import UserError, suggest
from debias_jax.methods.plain import plain, with_plain_loss
from debias_jax.parts import Architecture, BiasModel, Method, Task
from debias_jax.parts.method import BASELINE, ORIGINAL
from debias_jax.parts.task import Addresses
from debias_jax.parts.variant import Variant
from debias_jax.runs.components import Components
from debias_jax.settings import Settings, is_address
from debias_jax.shortcuts import specs

TASKS: Addresses = {
    "spans": "debias_jax.tasks.spans:configured",
    "classification": "debias_jax.tasks.classification:ClassificationTask",
    "multi_label": "debias_jax.tasks.multi_label:configured",
    "vqa": "debias_jax.tasks.vqa:configured",
}


def resolve(settings: Settings) -> Components:
    """Every part that training needs. It reads no data, and refuses parts that do not fit."""
    return with_method(resolve_plain(settings), settings)


def resolve_plain(settings: Settings, main: Components | None = None) -> Components:
    """The parts that a run shares with its baseline: all but the method and the stages.

    Args:
        main: The task and the model, if they are made already.
    """
    main = main or _main_model(settings)
    task = main.task
    shortcuts = [specs.parse(s, task.shortcuts, settings.table.text) for s in settings.shortcuts]
    biases = [(s.spec, s.bias(settings, task, main.architecture)) for s in shortcuts]
    if settings.bias:
        biases.insert(0, (settings.bias, _as_bias(_look_up(settings, "bias", task.biases))))
    columns = columns_of(settings, shortcuts).keeping(task.labels)
    return dataclasses.replace(
        main, columns=columns, biases=tuple(biases), shortcuts=tuple(shortcuts)
    )


def with_method(shared: Components, settings: Settings) -> Components:
    """Adds the config's method, and the stages that it needs."""
    task = shared.task
    method = _as_method(_look_up(settings, "method", task.methods))
    _check(settings, task, method, has_biases=bool(shared.biases))
    stages = {stage.folder: stage for stage in method.stages}
    if settings.mends and settings.with_baseline and settings.method != "original":
        stages = {ORIGINAL.folder: ORIGINAL} | stages
    if settings.train.only_unsolved or (settings.with_baseline and settings.method != "none"):
        stages.setdefault(BASELINE.folder, BASELINE)
    method = shared.variant.adapt_method(task.adapt(with_plain_loss(method, settings.plain_weight)))
    return dataclasses.replace(shared, method=method, stages=tuple(stages.values()))


def resolve_stored(settings: Settings, *, trust_code: bool) -> Components:
    """The main model alone, so that a stored run needs neither its bias's code nor its method's."""
    for name in (settings.task, settings.model):
        if is_address(name) and not trust_code:
            raise UserError(
                f"This model is made by the code at {name}, which loading would run. If you trust "
                "it, add --trust_code, or in Python trust_code=True."
            )
    return _main_model(settings)


def _check(settings: Settings, task: Task, method: Method, *, has_biases: bool) -> None:
    has_groups = has_biases or bool(settings.table.group)
    has_held_out = settings.train.holdout or "dev" in settings.evaluation_sources
    has_domains = settings.train.only_unsolved or len(settings.training_sources) > 1
    if has_domains and not task.data_selection:
        raise UserError("train.only_unsolved and several training sets need task=spans.")
    if method.needs_bias and not has_biases:
        raise UserError(f"method={settings.method} needs a bias or a shortcut.")
    if method.needs_groups and not has_groups:
        raise UserError(f"method={settings.method} needs groups. Give --group, or a shortcut.")
    if not task.is_classification and (settings.has_decision_rule or settings.table.group):
        raise UserError("--optimize, --max_fpr and --group are for classification. Leave them out.")
    if settings.optimize == "worst_group" and not has_groups:
        raise UserError("--optimize=worst_group needs groups. Give --group, or a shortcut.")
    if not settings.mends and (settings.strength != 1 or settings.table.label_map):
        raise UserError("strength and table.label_map are for a trained model. Use fit --model.")
    if method.is_untrained and not settings.mends:
        raise UserError(
            f"method={settings.method} needs a trained model. Set transformer.keep_head."
        )
    if settings.reader.abstains and settings.model != "transformer":
        raise UserError(
            "Only a transformer can answer that there is no answer. Unset reader.abstains."
        )
    if settings.strength == "auto" and not task.is_classification:
        raise UserError("strength=auto is for classification. Give a number, such as 0.5.")
    if settings.strength != 1 and settings.train.patience:
        raise UserError("strength and train.patience both choose the last weights. Set only one.")
    if settings.makes_choices and not has_held_out:
        raise UserError(
            "optimize and train.patience choose on held-out rows. Set train.holdout, or data.dev."
        )


def _main_model(settings: Settings) -> Components:
    task = _as_task(_look_up(settings, "task", TASKS))

    def stand_in() -> Architecture:
        if not task.models:
            raise UserError(
                f"task={settings.task} has no inputs for a plain Flax module. Expected a subclass "
                "of debias_jax.parts.Architecture as the model."
            )
        name, address = next(iter(task.models.items()))
        return PartSpec.at("model", name, address, settings).instance()

    variant = _variant(settings, task)
    architecture = _as_architecture(_look_up(settings, "model", task.models), stand_in)
    architecture = variant.adapt_model(architecture)
    return Components(
        architecture.adapt(task), architecture, variant, columns_of(settings, []), plain()
    )


def _variant(settings: Settings, task: Task) -> Variant:
    if (name := settings.variant) is None:
        return Variant()
    if name not in task.variants:
        hint = suggest(name, task.variants) if task.variants else "It has no variants."
        raise UserError(f"variant={name} does not suit task={settings.task}. {hint}")
    return PartSpec.at("variant", name, task.variants[name], settings).instance()


def _look_up(settings: Settings, key: str, known: Addresses) -> PartSpec:
    name = getattr(settings, key)
    if not is_address(name) and name not in known:
        problem = "is not known" if key == "task" else f"does not suit task={settings.task}"
        hint = f"{suggest(name, known)} " if known else ""
        raise UserError(f"config.{key}={name} {problem}. {hint}Your own is path.py:object.")
    options = getattr(settings.options, key, {})
    return PartSpec.at(key, name, known.get(name, name), settings, options)


def columns_of(settings: Settings, shortcuts: list[specs.Shortcut]) -> Columns:
    """How a run reads a table. A user's bias or method may want any column, so it keeps all."""
    table, wanted = settings.table, [shortcut.columns for shortcut in shortcuts]
    others = None
    if (
        None not in wanted
        and not is_address(settings.bias or "")
        and not is_address(settings.method)
    ):
        others = tuple(name for names in wanted for name in names or ())
        others += table.group
    return Columns(table.text, table.label, table.id, others, table.encoding)


def _as_task(spec: PartSpec) -> Task:
    """The task, from its class, a function that makes it, or the task itself."""
    if not isinstance(found := spec.instance(), Task):
        raise spec.refuse(found, "a subclass of debias_jax.parts.Task")
    return found


def _as_architecture(spec: PartSpec, like: Callable[[], Architecture]) -> Architecture:
    """The main model. A plain Flax module reads the inputs of the architecture `like()`."""
    expected = "the class of a Flax module, or a subclass of debias_jax.parts.Architecture"
    if is_flax_module(type(spec.target)):
        raise UserError(f"model={spec.name} is an instance. Expected {expected}.")
    if inspect.isclass(spec.target) and is_flax_module(spec.target):
        init = constructor(spec.target)
        supplied = inspect.signature(init).parameters.keys() & SUPPLIED
        spec._replace(target=init).check_options(**dict.fromkeys(supplied))
        return UserModule(like(), spec.target, spec.options)
    if not isinstance(found := spec.instance(), Architecture):
        raise spec.refuse(found, expected)
    return found


def _as_bias(spec: PartSpec) -> BiasModel:
    """A bias-only model, from a `function(corpus)` or from anything with `fit_predict`."""
    if _required(spec) == 1 and not inspect.isclass(spec.target):
        spec.check_options("corpus")
        return FunctionBias(functools.partial(spec.target, **spec.options))
    found = spec.instance()
    if not callable(getattr(found, "fit_predict", None)):
        raise spec.refuse(found, "a function(corpus), or a class with fit_predict(corpus)")
    return found if hasattr(found, "cache_key") else FunctionBias(found.fit_predict)


def _as_method(spec: PartSpec) -> Method:
    """The method, from a loss `function(logits, targets)` or from whatever makes a `Method`."""
    if _required(spec) == 2:
        spec.check_options("logits", "targets")
        return Method.of(functools.partial(spec.target, **spec.options))
    if not isinstance(found := spec.instance(), Method):
        raise spec.refuse(found, "a function(logits, targets), or a debias_jax.parts.Method")
    return found


def _required(spec: PartSpec) -> int:
    """How many positional arguments are left to give, after the options."""
    if not callable(spec.target):
        return 0
    return sum(
        parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        and parameter.default is parameter.empty
        and name not in spec.options
        for name, parameter in inspect.signature(spec.target).parameters.items()
    )


@dataclasses.dataclass(frozen=True)
class FunctionBias:
    """A plain function as a bias-only model."""

    fit_predict: Callable[[Corpus], Any]

    def cache_key(self, corpus: Corpus) -> None:
        """No key, since what a function depends on is unknown."""
