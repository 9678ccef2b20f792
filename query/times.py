"""The ends of a range, as people write them."""

import math
import re
from contextlib import suppress
from datetime import datetime, tzinfo

from spystats.query.calendar import Calendar
from spystats.query.errors import QueryError
from spystats.sdk.errors import excerpt
from spystats.sdk.fields import Duration

END_OF_TIME = 2**31
"""TIMESTAMP holds nothing from here on."""

_UNIX_SECONDS = re.compile(r"0|-?\d{9,}(\.\d*)?|-?\d+\.\d*")
# In a URL, an unescaped "+" arrives as a space.
_LOST_PLUS = re.compile(r"(?<=:\d\d) (?=\d\d:?\d\d\Z)|(?<=\.\d{3}) (?=\d\d:?\d\d\Z)")


def age(written: float | str | None) -> float | None:
    """The seconds in a relative time such as "7d"."""
    if isinstance(written, str) and written[-1:].isalpha():
        with suppress(ValueError):
            return Duration(written.removeprefix("now").removeprefix("-"))
    return None


def instant(written: float | str, now: float, zone: tzinfo) -> int:
    """The first whole second at or after a time: rows have no finer ones."""
    seconds = _seconds(written.strip(), now, zone) if isinstance(written, str) else written
    if math.isnan(seconds) or 1e12 < seconds < 1e13:
        raise QueryError(f"{excerpt(written)} is not a time in Unix seconds; is it in milliseconds?")
    return math.ceil(min(max(seconds, 0), END_OF_TIME))


def _seconds(written: str, now: float, zone: tzinfo) -> float:
    if written == "now":
        return now
    if written in ("today", "yesterday"):
        days = Calendar("day", zone)
        return days.floor(now if written == "today" else days.floor(now) - 1)
    if (ago := age(written)) is not None:
        return now - ago
    if _UNIX_SECONDS.fullmatch(written):
        return float(written)
    try:
        time = datetime.fromisoformat(_LOST_PLUS.sub("+", written.upper()))
        return (time if time.tzinfo else time.replace(tzinfo=zone)).timestamp()
    except (ValueError, OverflowError):
        raise QueryError(
            f'{excerpt(written)} is not a time; expected an age such as "7d", "today", "2025-03-01",'
            ' "2025-03-01T12:00:00Z" or Unix seconds'
        ) from None
