"""Events in JSON: one object, an array, or JSON Lines."""

import codecs
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import msgspec

from spystats.sdk.errors import Rejected, excerpt
from spystats.sdk.recorder import Recorder

_Text = str | int | float | None
# Recursion is how the decoder reports absurd nesting.
_MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_ARRAY_OF_EVENTS = re.compile(rb'\[\s*\{\s*"')


class Event(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    key: str
    kind: Literal["count", "gauge", "observe", "distinct", "total", "record"] = "count"
    value: _Text = None
    member: _Text = None
    label: _Text = None
    server: _Text = None
    world: _Text = None
    chunk_x: int | None = None
    chunk_z: int | None = None
    uuid: _Text = None
    tags: dict[str, _Text | bool] | None = None
    time: str | float | None = None
    weight: float = 1
    delta: bool = False


class Rejection(msgspec.Struct):
    index: int
    reason: str


class Outcome(msgspec.Struct):
    accepted: int
    rejected: list[Rejection]


_decode_event = msgspec.json.Decoder(Event).decode
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_any = msgspec.json.Decoder(msgspec.Raw).decode


def record_events(body: bytes, out: Recorder) -> Outcome:
    """Record every usable event. Rejections are counted on `out` too, and numbered from 0."""
    return record_documents(split_documents(body), out)


def split_documents(body: bytes) -> Sequence[bytes | msgspec.Raw]:
    """One piece of JSON for each event, not yet checked."""
    body = body.removeprefix(codecs.BOM_UTF8).strip()
    try:
        return _decode_array(body) if body.startswith(b"[") else [_decode_any(body)]
    except _MALFORMED:
        # The lines of a broken array are not events: taking some would hide the loss of the rest.
        return [body] if _ARRAY_OF_EVENTS.match(body) else [line for line in body.splitlines() if line.strip()]


def record_documents(documents: Sequence[bytes | msgspec.Raw], out: Recorder) -> Outcome:
    intake = out.intake
    rejected = []
    for index, document in enumerate(documents):
        before = intake.rejected
        try:
            _record(_decode_event(document), out)
        except (Rejected, *_MALFORMED) as error:
            out.reject(_reason(error, document))
        if intake.rejected != before:
            rejected.append(Rejection(index, intake.last_rejection or ""))
    return Outcome(len(documents) - len(rejected), rejected)


def _reason(error: Exception, document: bytes | msgspec.Raw) -> str:
    if isinstance(error, Rejected):
        return str(error)
    try:
        _decode_any(document)
    except _MALFORMED as syntax_error:
        error = syntax_error
    if isinstance(error, msgspec.ValidationError):
        return str(error)[:200].replace("`$.", "`")
    return f"not valid JSON in UTF-8: {error}"


def _record(event: Event, out: Recorder) -> None:
    kind, value = event.kind, event.value
    time = _parse_time(event.time) if isinstance(event.time, str) else event.time
    series = out.bind(
        event.key, event.label, event.server, event.world, event.chunk_x, event.chunk_z, event.uuid, event.tags
    )
    if event.weight != 1 or event.delta or event.member is not None:
        _check_keywords(event)
    if kind == "distinct":
        member = value if event.member is None else event.member
        if member is None:
            raise Rejected(f"{excerpt(event.key)}: a distinct event needs its member in `value`")
        series.distinct(member, time)
    elif isinstance(value, str):
        raise Rejected(f"{excerpt(event.key)}: the value must be a number, not {excerpt(value)}")
    elif kind == "count":
        series.count(1 if value is None else value, time)
    elif kind == "record":
        series.record(value, time)
    elif value is None:
        raise Rejected(f"{excerpt(event.key)}: the kind {kind} needs a `value`")
    elif kind == "gauge":
        series.gauge(value, time, delta=event.delta)
    elif kind == "observe":
        series.observe(value, time, weight=event.weight)
    else:
        series.total(value, time)


def _check_keywords(event: Event) -> None:
    for keyword, kind, given in (
        ("weight", "observe", event.weight != 1),
        ("delta", "gauge", event.delta),
        ("member", "distinct", event.member is not None),
    ):
        if given and event.kind != kind:
            raise Rejected(f"{excerpt(event.key)}: `{keyword}` goes with the kind {kind}, not {event.kind}")


def _parse_time(text: str) -> datetime:
    try:
        time = msgspec.convert(text, datetime)
    except msgspec.ValidationError:
        raise Rejected(f"the time {excerpt(text)} is neither RFC 3339 nor a number of Unix seconds") from None
    if time.tzinfo is None:
        raise Rejected(f"the time {excerpt(text)} has no zone; add Z or an offset")
    return time
