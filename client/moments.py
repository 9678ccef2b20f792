"""The times that an application passes in."""

from datetime import date, datetime, time, timezone, tzinfo

from spystats.sdk import Rejected, values
from spystats.sdk.errors import excerpt

Moment = datetime | date | float
"""A date is its first instant in the calendar's zone; a naive datetime is local time; a number is Unix seconds."""

_END_OF_YEAR_9998 = 253_370_000_000


def seconds(moment: Moment, zone: tzinfo) -> float:
    if isinstance(moment, date) and not isinstance(moment, datetime):
        moment = datetime.combine(moment, time(), zone)
    try:
        result = moment.timestamp() if isinstance(moment, datetime) else values.number(moment)
    except (Rejected, OverflowError, ValueError):
        raise Rejected(f"expected a datetime, a date or Unix seconds, not {excerpt(moment)}") from None
    if not -_END_OF_YEAR_9998 / 5 < result < _END_OF_YEAR_9998:
        raise Rejected(f"the time {moment} is out of range; is it in milliseconds?")
    return result


def unambiguous(local: datetime) -> datetime:
    """Fit for a dictionary key: in one zone, the two passes of a repeated hour compare equal."""
    offset = local.utcoffset()
    if offset is None or local.replace(fold=1 - local.fold).utcoffset() == offset:
        return local
    return local.replace(tzinfo=timezone(offset), fold=0)
