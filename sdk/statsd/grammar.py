"""What StatsD text means. A metric line is `head:value|tail`; its head and tail are its shape."""

import re
from itertools import groupby
from operator import itemgetter
from typing import Literal, NamedTuple

from spystats.sdk import values
from spystats.sdk.errors import Rejected, excerpt
from spystats.sdk.keys import Kind
from spystats.sdk.recorder import Recorder

MAX_LINE_BYTES = 65_536

SignedGauges = Literal["auto", "change", "value"]

NOTICE_HEADS = (b"_e{", b"_sc|")
"""DogStatsD's events and service checks, which have a grammar of their own."""

_KINDS: dict[str, Kind] = {"c": "count", "g": "gauge", "ms": "observe", "h": "observe", "d": "observe", "s": "distinct"}
_DOGSTATSD_FIELDS = ("#", "c:", "e:", "card:", "T")
_TELEMETRY = "datadog.dogstatsd.client."
_TAGS_IN_NAME = re.compile(r"([,;#])(?=[^,;#=]+=)")
_EVENT_HEAD = re.compile(rb"_e\{(\d{1,6}),(\d{1,6})\}:")
_EVENT_TAGS = {"p": "priority", "t": "alert_type", "k": "aggregation_key", "s": "source_type"}


class Options(NamedTuple):
    signed_gauges: SignedGauges
    client_telemetry: bool


class Shape(NamedTuple):
    kind: Kind
    key: str
    tags: dict[str, str] | None
    weight: float
    minus_is_change: bool
    time: float | None
    unit: str | None


def parse_shape(head: bytes, tail: bytes, options: Options) -> Shape | None:
    """None for a line that is filtered out."""
    if not tail:
        raise Rejected("expected name:value|type")
    key = _text(head).lstrip("\ufeff")
    if key.startswith(_TELEMETRY) and not options.client_telemetry:
        return None
    type_, *fields = _text(tail).rstrip().split("|")
    if type_ not in _KINDS:
        raise Rejected(f"unknown type {excerpt(type_, 20)}; expected c, g, ms, h, d or s")
    pairs: list[tuple[str, str, str]] = []
    if "=" in key and (marker := _TAGS_IN_NAME.search(key)):
        key, in_name = key[: marker.start()], key[marker.end() :]
        pairs += [tag.partition("=") for tag in in_name.split(";" if marker[1] == ";" else ",")]
    weight, time, is_dogstatsd = 1.0, None, False
    for field in fields:
        is_dogstatsd = is_dogstatsd or field.startswith(_DOGSTATSD_FIELDS)
        if field.startswith("#"):
            pairs += _tag_pairs(field)
        elif field.startswith("@"):
            weight = _weight(field[1:])
        elif field.startswith("T") and field[1:2].isdigit():
            time = values.unix_time(parse_number(field[1:]))
    minus_is_change = not is_dogstatsd if options.signed_gauges == "auto" else options.signed_gauges == "change"
    return Shape(_KINDS[type_], key, _tags(pairs), weight, minus_is_change, time, "ms" if type_ == "ms" else None)


def parse_number(text: bytes | str) -> float:
    try:
        return values.number(float(text))
    except ValueError:
        raise Rejected(f"{excerpt(text, 40)} is not a number") from None


def record_notice(line: bytes, out: Recorder) -> None:
    """An event becomes a record under `events`, and a service check a gauge of its status."""
    if line.startswith(b"_sc|"):
        # The message comes last and may hold anything.
        name, status, *fields = (_text(line.partition(b"|m:")[0]) + "|").split("|")[1:]
        if status not in ("0", "1", "2", "3"):
            raise Rejected("a service check's status must be 0, 1, 2 or 3")
        named, pairs = _notice_fields(fields)
        out.gauge(name, int(status), time=_notice_time(named), server=named.get("h"), tags=_tags(pairs))
        return
    head = _EVENT_HEAD.match(line)
    if head is None:
        raise Rejected("expected _e{title_bytes,text_bytes}:title|text")
    title_end = head.end() + int(head[1])
    text_end = title_end + 1 + int(head[2])
    if line[title_end : title_end + 1] != b"|" or (line + b"|")[text_end : text_end + 1] != b"|":
        raise Rejected("an event's lengths don't match its title and text")
    named, pairs = _notice_fields(_text(line[text_end + 1 :]).split("|"))
    pairs += [(tag, "", named[code]) for code, tag in _EVENT_TAGS.items() if code in named]
    if text := _text(line[title_end + 1 : text_end]):
        pairs.append(("text", "", text.replace("\\n", "\n")))
    title = _text(line[head.end() : title_end])
    out.record("events", time=_notice_time(named), label=title, server=named.get("h"), tags=_tags(pairs))


def _text(encoded: bytes) -> str:
    try:
        return encoded.decode()
    except UnicodeDecodeError:
        raise Rejected("the text is not UTF-8") from None


def _weight(rate: str) -> float:
    fraction = parse_number(rate)
    if not 1 / values.MAX_WEIGHT <= fraction <= 1:
        raise Rejected(f"the sample rate must be above 0 and at most 1, not {fraction:g}")
    return 1 / fraction


def _tag_pairs(field: str) -> list[tuple[str, str, str]]:
    return [tag.partition(":") for tag in field[1:].split(",")]


def _tags(pairs: list[tuple[str, str, str]]) -> dict[str, str] | None:
    """A tag given several values keeps them all, sorted and joined by commas."""
    tags = {name: value for name, _, value in pairs}
    if len(tags) < len(pairs):
        by_name = groupby(sorted({(name, value) for name, _, value in pairs}), key=itemgetter(0))
        tags = {name: ",".join(value for _, value in given) for name, given in by_name}
    if tags.get("") == "":
        del tags[""]
    return tags or None


def _notice_fields(fields: list[str]) -> tuple[dict[str, str], list[tuple[str, str, str]]]:
    named = {field[0]: field[2:] for field in fields if field[1:2] == ":"}
    return named, [pair for field in fields if field.startswith("#") for pair in _tag_pairs(field)]


def _notice_time(named: dict[str, str]) -> float | None:
    return parse_number(named["d"]) if "d" in named else None
