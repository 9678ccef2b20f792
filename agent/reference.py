"""What a `Settings` class says about itself, in the terms of a config file."""

import ast
import inspect
import json
import re
import textwrap
from collections import abc
from collections.abc import Iterator
from datetime import timedelta
from enum import Enum
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from spystats.sdk import Address, ByteSize, Collector, Duration, Listener, Sampler, Secret, Settings, Sink
from spystats.sdk.declarations import REQUIRED, declared_fields

_TYPE_NAMES: dict[object, str] = {
    Any: "anything",
    str: "text",
    int: "integer",
    float: "number",
    bool: "boolean",
    Path: "path",
    Duration: "duration",
    timedelta: "duration",
    ByteSize: "size",
    Secret: "secret",
    Address: "address",
    re.Pattern: "regex",
    abc.Sequence: "list",
    set: "list",
    frozenset: "list",
    tuple: "list",
    dict: "table",
    abc.Mapping: "table",
}
_BOUNDS = {"ge": "from", "gt": "above", "le": "up to", "lt": "below"}


class Setting(NamedTuple):
    name: str
    """With dots, for a key of a nested table."""
    type: str
    required: bool
    default: str | None
    """As TOML."""
    meaning: str


def summary(kind: type) -> str:
    """The first paragraph of the class's own docstring."""
    doc = vars(kind).get("__doc__") or ""
    made_by_dataclass = doc.startswith(f"{kind.__name__}(")
    return "" if made_by_dataclass else " ".join(inspect.cleandoc(doc).partition("\n\n")[0].split())


def role(plugin: type) -> str:
    return next(base.__name__.lower() for base in (Sampler, Listener, Sink) if issubclass(plugin, base))


def own_settings(plugin: type) -> list[Setting]:
    """Less those that every collector, or every sink, has just so."""
    shared = settings_of(Sink if issubclass(plugin, Sink) else Collector)
    return [setting for setting in settings_of(plugin) if setting not in shared]


def settings_of(kind: type) -> list[Setting]:
    return list(_settings(kind, "", (kind,)))


def _settings(kind: type, prefix: str, outer: tuple[type, ...]) -> Iterator[Setting]:
    meanings = {name: text for base in reversed(kind.__mro__) for name, text in _strings_under_fields(base).items()}
    for name, hint, default in declared_fields(kind).values():
        meaning = meanings.get(name, "")
        required = default is REQUIRED and "Default:" not in meaning  # the agent supplies such a default
        yield Setting(prefix + name, _type_name(hint), required, _as_toml(default), meaning)
        for table in _tables_in(hint):
            if table not in outer:
                yield from _settings(table, f"{prefix}{name}.", (*outer, table))


@cache
def _strings_under_fields(kind: type) -> dict[str, str]:
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    except (OSError, TypeError, SyntaxError):
        return {}
    meanings = {}
    for pair in pairwise(getattr(definition, "body", ())):
        match pair:
            case (
                ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                meanings[name] = " ".join(text.split())
    return meanings


def _is_table(hint: object) -> bool:
    return isinstance(hint, type) and (issubclass(hint, Settings) or hasattr(hint, "__dataclass_fields__"))


def _tables_in(hint: Any) -> Iterator[type]:
    if _is_table(hint):
        yield hint
    for part in get_args(hint):
        yield from _tables_in(part)


def _type_name(hint: Any) -> str:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        bounds = [
            f"{word} {bound}"
            for meta in parts[1:]
            for name, word in _BOUNDS.items()
            if (bound := getattr(meta, name, None)) is not None
        ]
        return " ".join([_type_name(parts[0]), *bounds])
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(_type_name(part) for part in parts if part is not NoneType))
    if origin is Literal or (isinstance(hint, type) and issubclass(hint, Enum)):
        return f"one of {', '.join(str(_as_toml(choice)) for choice in parts or hint)}"
    if _is_table(hint):
        return "table"
    name = _TYPE_NAMES.get(origin or hint) or str(getattr(origin or hint, "__name__", hint))
    if parts and name in ("list", "table"):
        return f"{name} of {_type_name(parts[-1 if name == 'table' else 0]).removeprefix('one of ')}"
    return name


def _as_toml(value: object) -> str | None:
    if value is None or value is REQUIRED or isinstance(value, Secret) or _is_table(type(value)):
        return None
    if isinstance(value, (Enum, re.Pattern)):
        return _as_toml(value.value if isinstance(value, Enum) else value.pattern)
    if isinstance(value, timedelta):
        return f"{value.total_seconds():g}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_toml(key)} = {_as_toml(item) or '{}'}" for key, item in value.items()) + "}"
    if isinstance(value, (list, tuple, set, frozenset)):
        items = [_as_toml(item) or "{}" for item in value]
        return f"[{', '.join(items if isinstance(value, (list, tuple)) else sorted(items))}]"
    return json.dumps(value if type(value) in (bool, int, float) else str(value), ensure_ascii=False)
