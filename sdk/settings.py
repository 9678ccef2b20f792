"""Classes whose typed fields are a TOML table."""

import re
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from datetime import timedelta
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform, get_args, get_origin, get_type_hints

import msgspec

from spystats.sdk.errors import ConfigError
from spystats.sdk.fields import Address, ByteSize, Duration, Secret

REQUIRED: Any = object()


class FromEnvironment(str):
    """Text that came from `${VAR}`, and so may stand for a number or a boolean."""


class Field(NamedTuple):
    name: str
    type: Any
    default: Any


@dataclass_transform(kw_only_default=True)
class Settings:
    """Annotate fields to declare them; a string under a field says what it means.

    A field may have any type that msgspec converts, a `Path` (relative to the config file),
    `Duration`, `ByteSize`, `Secret`, `Address`, `re.Pattern` or another `Settings`.
    """

    _given: Mapping[str, object] | None = None

    def __init__(self, **table: object) -> None:
        if self._given is None:
            self._fill(table, Path.cwd())

    def validate(self) -> None:
        """Override to check fields against each other. Raise `ConfigError` or `ValueError`."""

    @classmethod
    def from_table(cls, table: Mapping[str, object], folder: Path) -> Self:
        settings = cls.__new__(cls)
        settings._fill(table, folder)
        cls.__init__(settings)
        return settings

    def assign(self, name: str, value: object, folder: Path) -> None:
        """Set one field as if the table had given it."""
        self._assign(name, declared_fields(type(self))[name].type, value, folder)

    def _assign(self, name: str, hint: Any, value: object, folder: Path) -> None:
        try:
            setattr(self, name, _convert(value, hint, folder))
        except (msgspec.ValidationError, ValueError) as error:
            reason = str(error).replace(" - at `$", f" - at `{name}").replace("`", "").replace(" | null", "")
            raise ConfigError(f'key "{name}": {reason[:1].lower()}{reason[1:]}') from None

    def _fill(self, table: Mapping[str, object], folder: Path) -> None:
        fields = declared_fields(type(self))
        given = {}
        for key, value in table.items():
            if key in fields:
                given[key] = value
            elif key.endswith("_file") and (name := key.removesuffix("_file")) in fields:
                if table.get(name):
                    raise ConfigError(f'give "{name}" or "{key}", not both')
                given[name] = _read_secret(key, folder / str(value))
            else:
                raise ConfigError(f'unknown key "{key}"{suggestion(key, fields)}')
        for name, hint, default in fields.values():
            if name not in given and default is REQUIRED:
                raise ConfigError(f'the key "{name}" is missing')
            if name in given or default is not None:
                self._assign(name, hint, given[name] if name in given else deepcopy(default), folder)
        self._given = given
        try:
            self.validate()
        except ValueError as error:
            raise ConfigError(str(error)) from None


def _declared_fields(settings: type[Settings]) -> Mapping[str, Field]:
    return {
        name: Field(name, hint, getattr(settings, name, REQUIRED))
        for name, hint in get_type_hints(settings, include_extras=True).items()
        if not name.startswith("_") and ClassVar not in (hint, get_origin(hint))
    }


declared_fields: Callable[..., Mapping[str, Field]] = lru_cache(256)(_declared_fields)


def suggestion(wrong: str, valid: Iterable[str]) -> str:
    """The end of a message about a misspelt name."""
    from difflib import get_close_matches

    names = sorted(valid)
    if close := get_close_matches(wrong.lower(), names, n=1):
        return f'; did you mean "{close[0]}"?'
    return f"; choose from {', '.join(names)}" if names else ""


def _read_secret(key: str, path: Path) -> str:
    try:
        return FromEnvironment(path.read_text("utf-8-sig").rstrip("\r\n"))
    except OSError as error:
        raise ConfigError(f'key "{key}": can\'t read {path}: {error.strerror}') from None
    except UnicodeDecodeError:
        raise ConfigError(f'key "{key}": {path} is not UTF-8 text') from None


def _convert(value: object, hint: Any, folder: Path) -> object:
    if timedelta in (hint, *get_args(hint)) and isinstance(value, (str, int, float)):
        return timedelta(seconds=Duration(value))
    if isinstance(value, Duration) and hint is float:
        return value
    strict = not isinstance(value, FromEnvironment)
    return msgspec.convert(value if strict else str(value), hint, strict=strict, dec_hook=partial(_build, folder))


def _build(folder: Path, hint: Any, value: Any) -> object:
    wanted = get_origin(hint) or hint
    if wanted is Path and isinstance(value, (str, Path)):
        return folder / Path(value).expanduser()
    if isinstance(value, wanted):
        return value
    if wanted in (Duration, ByteSize, Secret, Address):
        return wanted(value)
    if wanted is re.Pattern and isinstance(value, str):
        try:
            return re.compile(value)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
    if issubclass(wanted, Settings) and isinstance(value, dict):
        try:
            return wanted.from_table(value, folder)
        except ConfigError as error:
            raise ValueError(str(error)) from None
    expected = "a table" if issubclass(wanted, Settings) else wanted.__name__
    raise ValueError(f"expected {expected}, got {type(value).__name__}")
