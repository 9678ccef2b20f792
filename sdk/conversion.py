"""Turning a TOML value into the type that a field declares."""

import re
import sys
from collections import abc
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints, is_typeddict

import msgspec

from spystats.sdk.errors import ConfigError
from spystats.sdk.fields import Duration

_CONTAINERS: dict[object, Callable[[Iterable[Any]], object]] = {
    list: list,
    set: set,
    frozenset: frozenset,
    tuple: tuple,
    abc.Sequence: list,
    abc.Collection: list,
}
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/]*?:.*@")


class FromEnvironment(str):
    """Text that came from `${VAR}` or a file, and so may stand for a number or a boolean, or be a secret."""


class FromCommandLine(FromEnvironment):
    """Text that may also stand for a list, with commas, and that its user may see again."""


def convert(value: object, hint: Any, folder: Path) -> Any:
    """Raises `ValueError`, whose message holds no secret."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        converted = convert(value, parts[0], folder)
        if type(converted) in (int, float, str, list, dict):
            _plain(converted, Annotated[type(converted), *parts[1:]])
        return converted
    if origin in (Union, UnionType):
        return _one_of(value, parts, folder)
    if origin in _CONTAINERS and parts and (origin is not tuple or parts[-1] is ...):
        items = enumerate(_array(value), 1)
        return _CONTAINERS[origin](_within(f"item {number}", item, parts[0], folder) for number, item in items)
    if origin in (dict, abc.Mapping) and parts:
        return {
            convert(FromCommandLine(key) if isinstance(key, str) else key, parts[0], folder): _within(
                f'key "{key}"', item, parts[1], folder
            )
            for key, item in _table(value).items()
        }
    try:
        return _single(value, hint, folder)
    except (ValueError, ConfigError) as error:
        reason = str(error)
        if type(value) is FromEnvironment and value:
            reason = reason.replace(repr(value), "something else from a variable or file")
        raise ValueError(_PASSWORD_IN_URL.sub("***@", reason) if isinstance(value, str) else reason) from None


def own_annotations(kind: type) -> Mapping[str, Any]:
    """Without those of its bases, and without failing on a name that is not defined yet."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        return get_annotations(kind, format=Format.FORWARDREF)
    annotations: Mapping[str, Any] = vars(kind).get("__annotations__", {})
    return annotations


def suggestion(wrong: str, valid: Iterable[str]) -> str:
    """The end of a message about a misspelt name."""
    from difflib import get_close_matches

    names = sorted(valid)
    if close := get_close_matches(wrong.lower(), names, n=1):
        return f'; did you mean "{close[0]}"?'
    return f"; choose from {', '.join(names)}" if names else ""


def _within(place: str, value: object, hint: Any, folder: Path) -> Any:
    try:
        return convert(value, hint, folder)
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _one_of(value: object, hints: tuple[Any, ...], folder: Path) -> Any:
    blank = isinstance(value, FromEnvironment) and not value and str not in hints
    if NoneType in hints and (value is None or blank):
        return None
    reasons = []
    # The value's own type comes first: "007" from a variable stays text, and 1 is not 1.0.
    for hint in sorted(hints, key=lambda hint: not (hint in (str, int, bool) and isinstance(value, hint))):
        try:
            if hint is not NoneType:
                return convert(value, hint, folder)
        except ValueError as error:
            reasons.append(str(error))
    mismatches = [re.fullmatch(r"expected ([\w ]+), (got \w+)", reason) for reason in reasons]
    for reason, mismatch in zip(reasons, mismatches, strict=True):
        if mismatch is None:
            raise ValueError(reason)
    expected = " or ".join(mismatch[1] for mismatch in mismatches if mismatch)
    raise ValueError(f"expected {expected}, got {_kind(value)}")


def _array(value: object) -> Iterable[object]:
    if isinstance(value, FromCommandLine):
        return map(FromCommandLine, filter(None, value.split(",")))
    if not isinstance(value, (list, tuple, set, frozenset)):
        raise ValueError(f"expected array, got {_kind(value)}")
    return value


def _table(value: object) -> Mapping[Any, object]:
    if not isinstance(value, Mapping):
        raise ValueError(f"expected a table, got {_kind(value)}")
    return value


def _single(value: object, hint: Any, folder: Path) -> Any:
    wanted = get_origin(hint) or hint
    if hint in (Any, object) or (hint in (list, dict) and isinstance(value, hint)):
        return _untyped(value)
    if not isinstance(wanted, type):
        return _plain(value, hint)
    if wanted is timedelta and not isinstance(value, timedelta):
        return timedelta(seconds=min(Duration(value), 1e13))
    if hasattr(wanted, "from_table") and not isinstance(value, wanted):
        return wanted.from_table(_table(value), folder)
    if _is_record(wanted) and wanted not in type(value).__mro__ and not isinstance(value, list):
        return _record(_table(value), wanted, folder)
    if wanted is Path and isinstance(value, (str, Path)):
        return _path(value, folder)
    return _plain(value, hint)


def _untyped(value: object) -> object:
    """A copy that holds plain text only, which any encoder takes."""
    if type(value) is dict:
        return {key: _untyped(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(_untyped, value))
    return str(value) if isinstance(value, FromEnvironment) else value


def _is_record(wanted: type) -> bool:
    return is_typeddict(wanted) or any(
        hasattr(wanted, mark) for mark in ("__dataclass_fields__", "__struct_fields__", "_fields")
    )


def _record(table: Mapping[str, object], wanted: type, folder: Path) -> object:
    """A dataclass, named tuple, typed dictionary or Struct, as strict about its keys as any table."""
    from msgspec.inspect import type_info

    hints = get_type_hints(wanted, include_extras=not is_typeddict(wanted))
    required = {field.name: field.required for field in type_info(wanted).fields}  # type: ignore[attr-defined]
    for key in table.keys() - required:
        raise ValueError(f'unknown key "{key}"{suggestion(key, required)}')
    for key in required:
        if required[key] and key not in table:
            raise ValueError(f'the key "{key}" is missing')
    return wanted(**{key: _within(f'key "{key}"', item, hints[key], folder) for key, item in table.items()})


def _path(value: str | Path, folder: Path) -> Path:
    if not str(value) or "\0" in str(value):
        raise ValueError(f"expected a path, got {value!r}")
    try:
        return folder / Path(value).expanduser()
    except RuntimeError:
        raise ValueError(f"no such home folder: {value!r}") from None


def _plain(value: object, hint: Any) -> Any:
    lax = isinstance(value, FromEnvironment)
    given = str(value) if lax else float(value) if isinstance(value, Duration) and hint is float else value
    try:
        return msgspec.convert(given, hint, strict=not lax, dec_hook=_build)
    except msgspec.ValidationError as error:
        reason = str(error).replace("`", "").replace("got object", "got table")
        if reason.startswith("Invalid enum value"):
            choices = [member.value for member in hint] if isinstance(hint, type) else get_args(hint)  # type: ignore[attr-defined]
            reason = f"expected one of {', '.join(map(str, choices))}, got {value!r}"
        raise ValueError(reason[:1].lower() + reason[1:]) from None


def _build(hint: Any, value: Any) -> object:
    """Any other class is called with the value: `Duration`, `ZoneInfo`, `IPv4Address` and so on."""
    wanted = get_origin(hint) or hint
    if isinstance(value, wanted):
        return value
    if wanted is Path or (wanted is re.Pattern and not isinstance(value, str)):
        raise ValueError(f"expected str, got {_kind(value)}")
    if isinstance(value, (list, Mapping)):
        raise ValueError(f"expected {wanted.__name__}, got {_kind(value)}")
    try:
        return re.compile(value) if wanted is re.Pattern else wanted(value)
    except ValueError:
        raise
    except Exception as error:
        what = "regular expression" if wanted is re.Pattern else f"valid {wanted.__name__}"
        raise ValueError(f"not a {what}: {error}") from None


def _kind(value: object) -> str:
    kinds: dict[type, str] = {str: "str", list: "array", dict: "table"}
    return next((kind for type_, kind in kinds.items() if isinstance(value, type_)), type(value).__name__)
