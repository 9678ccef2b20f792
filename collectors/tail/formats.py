"""Cutting lines into named fields, a column at a time."""

import re
from collections.abc import Callable, Collection, Sequence
from operator import attrgetter, itemgetter
from typing import Any

import msgspec

Columns = dict[str, list[Any]]
"""For each field, its value in each line that matched: None where it has none."""

Reject = Callable[..., None]
"""Takes a reason and, if not one, the number of events."""

Cutter = Callable[[Sequence[str], Reject], tuple[int, Columns]]
"""Given lines and a way to reject one, returns how many matched, and their fields."""

# What Apache escapes with a backslash, nginx writes as \x22; the first branch is the quick one.
_QUOTED = r'(?:[^"]*+(?<!\\)|(?:[^"\\]++|\\.)*+)'
_COMBINED = (
    r"^(?P<client>[^ ]++) [^ ]++ (?P<user>[^\[]*) \[(?P<time>[^\]]++)\] "
    rf'"(?:(?P<method>[A-Z]++) (?P<path>[^ ?"]++)(?:\?(?P<query>[^ "]*+))?+ (?P<protocol>[^"]++)|{_QUOTED})" '
    r"(?P<status>\d\d\d) (?P<bytes>\d++|-)"
)
_COMBINED_END = rf'(?: "(?P<referer>{_QUOTED})" "(?P<agent>{_QUOTED})")?'
COMBINED_FIELDS = tuple(re.compile(_COMBINED + _COMBINED_END).groupindex)


def by_pattern(pattern: re.Pattern[str], fields: Collection[str], misfit: str | None = None) -> Cutter:
    """`misfit` is the reason for rejecting a line that does not match; without it, such a line is no fault."""

    def cut(lines: Sequence[str], reject: Reject) -> tuple[int, Columns]:
        matches = list(filter(None, map(pattern.search, lines)))
        if misfit and len(matches) < len(lines):
            reject(misfit, len(lines) - len(matches))
        return len(matches), {field: list(map(itemgetter(pattern.groupindex[field]), matches)) for field in fields}

    return cut


def as_combined(fields: Collection[str]) -> Cutter:
    """The access log of nginx and Apache. Only what is asked for is captured."""
    pattern = _COMBINED + (_COMBINED_END if "referer" in fields or "agent" in fields else "")
    for unused in set(COMBINED_FIELDS).difference(fields):
        pattern = pattern.replace(f"(?P<{unused}>", "(?:")
    return by_pattern(re.compile(pattern, re.ASCII), fields, "a line is not in the combined log format")


def as_json(fields: Collection[str]) -> Cutter:
    """A field `a.b` is the member of that very name, or else `b` inside `a`."""
    members = sorted({*fields, *(field.partition(".")[0] for field in fields)})
    attributes = {member: f"f{number}" for number, member in enumerate(members)}
    line_type = msgspec.defstruct(
        "Line",
        [(attribute, Any, None) for attribute in attributes.values()],
        rename={attribute: member for member, attribute in attributes.items()},
        gc=False,
    )
    decode = msgspec.json.Decoder(line_type).decode

    def cut(lines: Sequence[str], reject: Reject) -> tuple[int, Columns]:
        objects: list[Any] = []
        decoded = map(decode, lines)
        while True:
            try:
                objects += decoded  # keeps what came before a bad line, and goes on after it
                break
            except (msgspec.DecodeError, RecursionError) as error:
                reject(f"a line is not a JSON object: {error}")
        columns = {member: list(map(attrgetter(attribute), objects)) for member, attribute in attributes.items()}
        for field in fields:
            top, *path = field.split(".")
            if path:
                pairs = zip(columns[field], columns[top], strict=True)
                columns[field] = [_inside(outer, path) if flat is None else flat for flat, outer in pairs]
        return len(objects), {field: _plain(columns[field]) for field in fields}

    return cut


def _inside(value: Any, path: list[str]) -> Any:
    for member in path:
        value = value.get(member) if isinstance(value, dict) else None
    return value


def _plain(column: list[Any]) -> list[Any]:
    """Booleans, arrays and objects as their JSON, since they must be told apart in a dictionary."""
    odd = (bool, list, dict)
    if set(map(type, column)).isdisjoint(odd):
        return column
    return [msgspec.json.encode(value).decode() if isinstance(value, odd) else value for value in column]
