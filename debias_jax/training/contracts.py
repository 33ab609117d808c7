"""Checks what a model and a method return, while they are traced, and says what was expected."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from debias_jax.errors import UserError
from debias_jax.parts import ModelOutput, Targets, Terms
from debias_jax.parts.method import Params, State


def checked_output(
    output: Any, targets: Targets, adapt_logits: Callable[[Array], Array]
) -> ModelOutput:
    """The module's output, with its logits adapted to the shape of the targets."""
    output = output if isinstance(output, ModelOutput) else ModelOutput(output)
    expected = targets.gold.shape
    if hasattr(output.logits, "shape"):
        logits = adapt_logits(output.logits)
        if logits.shape == expected:
            return output._replace(logits=logits)
        added_axes = logits.ndim - output.logits.ndim
        expected = expected[: len(expected) - added_axes]
    raise UserError(
        f"The model returned {_describe(output.logits)}. Expected logits of shape "
        f"{list(expected)} for this batch, alone or in a ModelOutput."
    )


def checked_summary(output: ModelOutput) -> Array:
    summary = output.hidden if output.summary is None else output.summary
    if not isinstance(summary, jax.Array):
        raise UserError(
            "This needs one vector for each input, and the model gives none. Have it return "
            "ModelOutput(logits, hidden)."
        )
    return summary


def checked_start(start: Any) -> tuple[Params, State]:
    if not (isinstance(start, tuple) and len(start) == 2 and isinstance(start[0], dict)):
        raise UserError(
            f"The method's init returned {_describe(start)}. Expected (params, state), where "
            "params is a dict, such as ({}, state)."
        )
    if taken := start[0].keys() & {"model", "collections"}:
        raise UserError(f"The method's init names a parameter {taken.pop()}. Choose another name.")
    # A Python number's weak type would change in the first step, which would then compile again.
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), start)


def checked_terms(terms: Any, targets: Targets) -> Terms:
    rows = targets.gold.shape[:-1]
    terms = terms if isinstance(terms, Terms) else Terms(terms)
    if getattr(terms.loss, "shape", None) not in (rows, rows[:1]):
        raise UserError(
            f"The method's loss is {_describe(terms.loss)}. Expected one value for each row, of "
            f"shape {list(rows)} for this batch. The trainer takes the mean."
        )
    if jnp.shape(terms.weight) != terms.loss.shape[: jnp.ndim(terms.weight)]:
        raise UserError(
            f"The method's weight is {_describe(terms.weight)}. Expected the shape of its loss, "
            f"{list(terms.loss.shape)}."
        )
    for name, values in terms.statistics.items():
        if jnp.shape(values)[:1] != rows[:1]:
            raise UserError(
                f"The method's statistic {name} is {_describe(values)}. Expected a row for each "
                f"of the batch's {rows[0]} examples. The trainer takes the mean."
            )
    return terms


def checked_state(new: State, old: State) -> State:
    shapes = [jax.tree.map(jnp.shape, state) for state in (new, old)]
    if shapes[0] != shapes[1]:
        raise UserError(
            f"The method's update returned a state with the shapes {shapes[0]}. Expected those "
            f"that its init gave, {shapes[1]}."
        )
    return jax.tree.map(lambda leaf, like: jnp.asarray(leaf, like.dtype), new, old)


def _describe(value: Any) -> str:
    if hasattr(value, "shape"):
        return f"an array of shape {list(value.shape)}"
    return f"a {type(value).__name__}"
