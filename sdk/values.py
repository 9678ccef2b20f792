"""Checks on an event's number, time and text, made before the event is accepted."""

from datetime import datetime
from decimal import Decimal
from hashlib import blake2b
from numbers import Real
from uuid import UUID

from spystats.sdk.errors import Rejected, excerpt

MAX_VALUE = 1e100
"""So far below the largest double that no sum of accepted values can overflow."""

MAX_WEIGHT = 1e12

# TIMESTAMP holds 1970-01-01 00:00:01 to 2038-01-19; a day's margin leaves room for a window's start.
EARLIEST_TIME = 86_400
LATEST_TIME = 2**31 - 1

Time = datetime | float
Text = str | int | float | UUID


def number(value: object) -> float:
    if not isinstance(value, (float, int, Real, Decimal)):
        raise Rejected(f"the value must be a number, not {excerpt(value)}")
    try:
        result = float(value)
    except (OverflowError, ValueError):
        result = float("nan")
    if not -MAX_VALUE <= result <= MAX_VALUE:
        raise Rejected(f"the value must be finite and within ±{MAX_VALUE:g}, not {excerpt(value)}")
    return result


def weight(value: object) -> float:
    result = number(value)
    if not 0 < result <= MAX_WEIGHT:
        raise Rejected(f"the weight must be above 0 and at most {MAX_WEIGHT:g}, not {result:g}")
    return result


def unix_time(time: object) -> float:
    """Seconds since 1970. A naive datetime is local time, as everywhere in Python."""
    try:
        seconds = time.timestamp() if isinstance(time, datetime) else number(time)
    except (Rejected, OverflowError, ValueError):
        raise Rejected(f"{excerpt(time)} is not a time that can be stored") from None
    if not EARLIEST_TIME <= seconds <= LATEST_TIME:
        hint = "; is it in milliseconds?" if 1e12 < seconds < 1e13 else ""
        raise Rejected(f"the time {time} is outside 1970-01-02 to 2038-01-19{hint}")
    return seconds


def text(value: object, what: str) -> str:
    """The stored form of a label, dimension, tag or member. Equal numbers give equal text."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, (Real, UUID)) and not (isinstance(value, int) and value.bit_length() > 1024):
        return str(value)
    raise Rejected(f"{what} must be text or a number, not {excerpt(value)}")


def member_hash(member: object) -> int:
    """The 64 bits that stand for a member of a distinct count. They are stored for good."""
    if not isinstance(member, bytes):
        member = text(member, "the member").encode(errors="surrogatepass")
    if not member:
        raise Rejected("the member is empty")
    return int.from_bytes(member_digest(member), "little")


def member_digest(member: bytes) -> bytes:
    return blake2b(member, digest_size=8).digest()
