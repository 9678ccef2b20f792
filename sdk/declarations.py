"""Reading which settings a class declares: by annotation, as a dataclass, or as parameters of its `__init__`."""

import dataclasses
import inspect
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from types import FunctionType, MemberDescriptorType, MethodType
from typing import Any, ClassVar, NamedTuple, get_origin, get_type_hints

from spystats.sdk.conversion import own_annotations

REQUIRED: Any = inspect.Parameter.empty


class Field(NamedTuple):
    name: str
    type: Any
    default: Any


@lru_cache(256)
def declared_fields(settings: type) -> Mapping[str, Field]:
    fields = {}
    for base in reversed(settings.__mro__):
        for name, hint in _public_hints(base, own_annotations(base)).items():
            fields[name] = Field(name, hint, _default(settings, name))
    for name, field in getattr(settings, "__dataclass_fields__", {}).items():
        if not field.init:
            fields.pop(name, None)
    for parameter in _parameters(settings):
        name, default = parameter.name, parameter.default
        if name in fields:
            if default is not REQUIRED and not dataclasses.is_dataclass(settings):
                fields[name] = fields[name]._replace(default=default)
        elif not name.startswith("_") and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            implied = type(default) if type(default) in (bool, int, float, str) else Any
            hint = implied if parameter.annotation is REQUIRED else parameter.annotation
            fields[name] = Field(name, _public_hints(settings, {name: hint})[name], default)
    return fields


@lru_cache(256)
def init_names(settings: type) -> list[str]:
    """The fields that the class's `__init__` takes by name."""
    return [parameter.name for parameter in _parameters(settings) if parameter.name in declared_fields(settings)]


def takes_any_keyword(settings: type) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in _parameters(settings))


def _parameters(settings: Any) -> Iterator[inspect.Parameter]:
    yield from list(inspect.signature(settings.__init__).parameters.values())[1:]


def _public_hints(owner: type, annotations: Mapping[str, Any]) -> dict[str, Any]:
    """Private ones are never evaluated, so they may name what is imported only for type checkers."""
    public = {name: hint for name, hint in annotations.items() if not name.startswith("_")}
    module = vars(sys.modules[owner.__module__]) if owner.__module__ in sys.modules else {}
    hints = get_type_hints(type("_", (), {"__annotations__": public}), dict(vars(owner)), module, include_extras=True)
    return {
        name: hint
        for name, hint in hints.items()
        if ClassVar not in (hint, get_origin(hint)) and hint is not dataclasses.KW_ONLY
    }


def _default(settings: type, name: str) -> Any:
    default = getattr(settings, name, REQUIRED)
    if isinstance(default, (FunctionType, MethodType, property, cached_property)):
        raise TypeError(f'{settings.__name__} has both a setting and a method called "{name}"; rename the setting')
    if default is REQUIRED or isinstance(default, MemberDescriptorType):
        default = getattr(settings, "__dataclass_fields__", {}).get(name, REQUIRED)
    if not isinstance(default, dataclasses.Field):
        return default
    if default.default_factory is not dataclasses.MISSING:
        return default.default_factory()
    return REQUIRED if default.default is dataclasses.MISSING else default.default
