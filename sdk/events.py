"""Events in JSON: one object, an array, or JSON Lines."""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, get_args

import msgspec

from spystats.sdk.bound import ONE, PLAIN_NUMBERS, Bound
from spystats.sdk.errors import Rejected, excerpt
from spystats.sdk.recorder import Recorder
from spystats.sdk.series import Series
from spystats.sdk.tally import Tally
from spystats.sdk.values import MAX_VALUE

_AT_ONCE_BYTES = 2**19
"""A larger body is decoded event by event, to bound memory and pauses."""

_Verb = Literal["count", "gauge", "observe", "distinct", "total", "record"]
_Text = str | int | float | None
# Recursion is how the decoder reports absurd nesting.
_MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_ARRAY_OF_EVENTS = re.compile(rb'\[\s*\{\s*"')


class Event(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    key: str
    kind: _Verb = "count"
    value: _Text | msgspec.UnsetType = msgspec.UNSET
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


Document = Event | bytes | msgspec.Raw
"""An event, or the piece of JSON that should be one."""

_event_decoder = msgspec.json.Decoder(Event)
_decode_events = msgspec.json.Decoder(list[Event]).decode
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_any = msgspec.json.Decoder(msgspec.Raw).decode


def split_documents(body: bytes) -> Sequence[Document]:
    body = body.removeprefix(codecs.BOM_UTF8).strip()
    is_array = body.startswith(b"[")
    if len(body) <= _AT_ONCE_BYTES:
        with suppress(*_MALFORMED):
            return _decode_events(body) if is_array else _event_decoder.decode_lines(body)
    try:
        return _decode_array(body) if is_array else [_decode_any(body)]
    except _MALFORMED:
        # The lines of a broken array are not events: taking some would hide the loss of the rest.
        return [body] if _ARRAY_OF_EVENTS.match(body) else [line for line in body.splitlines() if line.strip()]


def record_documents(documents: Sequence[Document], out: Recorder) -> Outcome:
    """Record every usable event. Rejections are counted on `out` too, and numbered from 0."""
    intake, bind, unset = out.intake, out.bind, msgspec.UNSET
    counts: dict[Series, float] = {}
    rejected, singly, rejected_before = [], 0, intake.rejected
    for index, document in enumerate(documents):
        try:
            event = document if type(document) is Event else _event_decoder.decode(document)  # type: ignore[arg-type]
            handle = bind(
                event.key, event.label, event.server, event.world, event.chunk_x, event.chunk_z, event.uuid, event.tags
            )
            if event.weight is not ONE or event.delta or event.member is not None:
                _check_keywords(event)
            # Most events are undated counts, which are summed here without a call for each.
            if event.time is None and event.kind == "count" and (series := handle._series):
                value: Any = event.value
                if value is ONE or value is unset:
                    counts[series] = counts.get(series, 0.0) + 1.0
                    continue
                if type(value) in PLAIN_NUMBERS and -MAX_VALUE <= value <= MAX_VALUE:
                    counts[series] = counts.get(series, 0.0) + value
                    continue
            _record(event, handle)
        except (Rejected, *_MALFORMED) as error:
            out.reject(_reason(error, document))
        singly += 1
        if intake.rejected != rejected_before:
            rejected_before = intake.rejected
            rejected.append(Rejection(index, intake.last_rejection or ""))
    if counts:
        out.merge(Tally(out.clock(), len(documents) - singly, counts))
    return Outcome(len(documents) - len(rejected), rejected)


def _reason(error: Exception, document: Document) -> str:
    if isinstance(error, Rejected) or isinstance(document, Event):
        return str(error)
    try:
        _decode_any(document)
    except _MALFORMED as syntax_error:
        error = syntax_error
    if isinstance(error, msgspec.ValidationError):
        kinds = f"; expected {', '.join(get_args(_Verb))}" if str(error).endswith("`$.kind`") else ""
        return str(error)[:200].replace("`$.", "`") + kinds
    return f"not valid JSON in UTF-8: {error}"


def _record(event: Event, series: Bound) -> None:
    kind, value = event.kind, event.value
    if value is msgspec.UNSET:
        value = 1 if kind == "count" else None
    time = _parse_time(event.time) if isinstance(event.time, str) else event.time
    if kind == "distinct":
        member = value if event.member is None else event.member
        if member is None:
            raise Rejected(f"{excerpt(event.key)}: a distinct event needs its member in `value`")
        series.distinct(member, time)
    elif isinstance(value, str):
        raise Rejected(f"{excerpt(event.key)}: the value must be a number, not {excerpt(value)}")
    elif kind == "record":
        series.record(value, time)
    elif value is None:  # also for a count, since JavaScript writes NaN as null
        given = ", not null" if event.value is None else ""
        raise Rejected(f"{excerpt(event.key)}: the kind {kind} needs a `value`{given}")
    elif kind == "count":
        series.count(value, time)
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
