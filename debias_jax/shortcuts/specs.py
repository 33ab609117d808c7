"""Shortcut specs, as `audit` prints them and `fit` takes them: `KIND` or `KIND:ARGUMENT`.

A user's kind is named by its address, as `path.py:Class` or `package.module:Class`.
"""

import importlib.util
import inspect
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from debias_jax.addresses import import_object
from debias_jax.data.shortcut import Shortcut
from debias_jax.errors import UserError, suggest

FOR_CLASSES = {
    "column": "debias_jax.shortcuts.column:Column",
    "field": "debias_jax.shortcuts.wording:Field",
    "tokens": "debias_jax.shortcuts.phrases:Tokens",
    "wordlist": "debias_jax.shortcuts.phrases:WordList",
    "lexicon": "debias_jax.shortcuts.phrases:Lexicon",
    "regex": "debias_jax.shortcuts.phrases:Regex",
    "file": "debias_jax.shortcuts.from_file:FromFile",
    "first_token": "debias_jax.shortcuts.wording:FirstToken",
    "last_token": "debias_jax.shortcuts.wording:LastToken",
    "length": "debias_jax.shortcuts.wording:Length",
    "negation": "debias_jax.shortcuts.wording:Negation",
    "overlap": "debias_jax.shortcuts.wording:Overlap",
    "weak": "debias_jax.shortcuts.weak_learner:Weak",
}
FOR_SPANS = {
    "position": "debias_jax.shortcuts.questions:Position",
    "tfidf": "debias_jax.shortcuts.questions:Tfidf",
    "tfidf_filtered": "debias_jax.shortcuts.questions:FilteredTfidf",
    "ner": "debias_jax.shortcuts.questions:Entities",
}
_USER_KIND = re.compile(
    r"(?P<place>[\w.]+|.+?\.py):(?P<name>[^\W\d]\w*)(?::(?P<argument>.*))?", re.DOTALL
)
_HOOKS = ("find", "find_in", "features", "features_of", "bias")


def parse(spec: str, kinds: Mapping[str, str], fields: tuple[str, ...]) -> Shortcut:
    """The shortcut that a spec names. It reads no data, but it runs the file of a user's kind.

    Args:
        kinds: The address of each built-in kind that suits the task.
        fields: The names of the table's text columns.
    """
    name, _, argument = spec.partition(":")
    code_files: tuple[str, ...] = ()
    if name in kinds:
        kind = _import_kind(kinds[name])
    elif kinds and (found := _user_kind(spec)):
        name, argument = f"{found['place']}:{found['name']}", found["argument"] or ""
        place = found["place"]
        is_file = place.endswith(".py")
        kind = _import_kind(f"{Path(place).expanduser() if is_file else place}:{found['name']}")
        code_files = (place if is_file else inspect.getfile(kind),)
    else:
        hint = f"A column is column:{spec}. " if kinds is FOR_CLASSES and not argument else ""
        raise UserError(
            f"The shortcut {spec} is not known. {hint}{suggest(name, kinds)} Your own is "
            "path.py:Class."
        )
    if kind.required_argument and not argument:
        raise UserError(f"Write the shortcut {name} as {name}:{kind.required_argument}.")
    if argument and not kind.takes_argument:
        raise UserError(f"Write the shortcut {spec} as {name} alone.")
    return kind(spec, argument, fields, code_files)


def parse_without_training(
    spec: str, kinds: Mapping[str, str], fields: tuple[str, ...]
) -> Shortcut:
    """`parse` for `audit` and `bias`, which have only the file's own rows."""
    shortcut = parse(spec, kinds, fields)
    if shortcut.needs_training:
        raise UserError(f"The shortcut {spec} needs a model of its own. Give it to fit.")
    return shortcut


def _user_kind(spec: str) -> re.Match[str] | None:
    """The parts of an address. A misspelt kind, such as `token:good`, is not taken for one."""
    found = _USER_KIND.fullmatch(spec)
    if found is None or not (place := found["place"]).isidentifier():
        return found
    is_module = place not in sys.stdlib_module_names and importlib.util.find_spec(place)
    return found if is_module else None


def _import_kind(address: str) -> type[Shortcut]:
    kind = import_object(address)
    if not (inspect.isclass(kind) and issubclass(kind, Shortcut)):
        raise UserError(
            f"{address} is no shortcut. Expected a subclass of debias_jax.shortcuts.Shortcut."
        )
    if all(getattr(kind, hook) is getattr(Shortcut, hook) for hook in _HOOKS):
        raise UserError(f"{address} is unfinished. Define find(text) or features(example).")
    return kind
