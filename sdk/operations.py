"""Changes to state that is no time series: tracked things and distributions.

They apply in the order of their `stamp`s: the caller's clock in Unix microseconds, or 0 from a release that had none.
"""

import math
import re
import time
from collections.abc import Callable, Iterable
from hashlib import blake2b

import msgspec

from spystats.sdk.errors import Rejected, excerpt
from spystats.sdk.series import Series, series_fields, string_value
from spystats.sdk.values import text

THING_TAG = "thing"
"""A thing's series are keyed `kind.metric`, with its id in this tag and no other."""

NAME_WIDTH = 64
ID_WIDTH = 191
DIGEST_BYTES = 16
MOST_DIGESTS = 25

_KIND = re.compile(rf"[\w-]{{1,{NAME_WIDTH}}}")
_SURROGATE = re.compile("[\ud800-\udfff]")
_THING_MARK = f'{{"{THING_TAG}":'.encode()


class SetValue(msgspec.Struct, array_like=True, gc=False, tag="value"):
    kind: str
    thing: str
    name: str
    value: float
    is_change: bool
    stamp: int = 0


class SetTag(msgspec.Struct, array_like=True, gc=False, tag="tag"):
    kind: str
    thing: str
    name: str
    value: str | None
    """None removes the tag."""
    stamp: int = 0


class Erase(msgspec.Struct, array_like=True, gc=False, tag="erase"):
    """Deletes a thing's values, tags and series."""

    kind: str
    thing: str
    stamp: int = 0


class Increment(msgspec.Struct, array_like=True, gc=False, tag="increment"):
    distribution: str
    member: str
    value: float
    time: int
    expires: int | None
    """When the distribution goes, unless it already has such a time."""
    stamp: int = 0


class Clear(msgspec.Struct, array_like=True, gc=False, tag="clear"):
    distribution: str
    stamp: int = 0


class Wrote(msgspec.Struct, array_like=True, gc=False, tag="wrote"):
    """Goes ahead of some things' rows, so that an earlier deletion that arrives after them can spare them."""

    digests: list[bytes]
    stamp: int = 0


Change = SetValue | SetTag | Erase | Increment | Clear
Operation = Change | Wrote


def stamp_now() -> int:
    return time.time_ns() // 1000


def check_name(name: object, what: str, width: int) -> str:
    """Text that a key column stores as it is and tells from any other: MySQL ignores spaces at the end."""
    written = text(name, what)
    if not 0 < len(written) <= width or written.endswith(" ") or (not written.isascii() and _SURROGATE.search(written)):
        raise Rejected(f"{what} must be 1 to {width} Unicode characters, the last not a space, not {excerpt(name)}")
    return written


def check_kind(kind: object) -> str:
    """A kind starts its things' keys, and a glob for all of them."""
    if not isinstance(kind, str) or not _KIND.fullmatch(kind):
        raise Rejected(f"a kind must be 1 to {NAME_WIDTH} letters, digits, _ or -, not {excerpt(kind)}")
    return kind


def thing_string(thing: str) -> str:
    """The `string_value` of a thing's rows."""
    return string_value(None, {THING_TAG: thing}) or ""


def is_of_a_thing(series: Series) -> bool:
    """A quick first test: it passes all things' series and few others."""
    return _THING_MARK in series


def digest_of(change: Change) -> bytes:
    """Stands for the thing or distribution that is changed."""
    if isinstance(change, (Increment, Clear)):
        return _digest("", change.distribution)
    return _digest(change.kind, thing_string(change.thing))


def digest_of_series(series: Series) -> bytes:
    """Stands for the thing whose series it is, as in `digest_of`."""
    fields = series_fields(series)
    kind, dot, _ = fields.name.partition(".")
    return _digest(kind if dot else ".", fields.string_value or "")


def announced(series: Iterable[Series], stamp: int) -> list[Operation]:
    """What must go ahead of these series' rows."""
    digests = list(set(map(digest_of_series, filter(is_of_a_thing, series))))
    return [Wrote(digests[first : first + MOST_DIGESTS], stamp) for first in range(0, len(digests), MOST_DIGESTS)]


def _digest(kind: str, name: str) -> bytes:
    return blake2b(f"{kind}.{name}".encode(), digest_size=DIGEST_BYTES).digest()


def erased_by(operations: Iterable[Operation]) -> Callable[[Series, int], bool] | None:
    """A test for the series that these operations delete, if they delete any, given when each was first recorded."""
    erased = {digest_of(some): some.stamp or math.inf for some in operations if isinstance(some, Erase)}

    def is_erased(series: Series, recorded: int) -> bool:
        return is_of_a_thing(series) and recorded <= erased.get(digest_of_series(series), -1)

    return is_erased if erased else None


def subject(operation: Operation) -> str:
    """The kind of thing, or the distribution, that an operation changes."""
    if isinstance(operation, Wrote):
        return "tracked things"
    return operation.distribution if isinstance(operation, (Increment, Clear)) else operation.kind
