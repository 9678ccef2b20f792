"""Turning one page of metrics into a recorder's gauges and totals."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from spystats.collectors.prometheus.exposition import Sample, parse_comment, parse_sample
from spystats.sdk import Recorder, Rejected
from spystats.sdk.errors import excerpt
from spystats.sdk.series import Series
from spystats.sdk.tally import Tally
from spystats.sdk.values import MAX_VALUE, number

_CUMULATIVE_SUFFIXES = {
    "counter": ("", "_total"),
    "histogram": ("_bucket", "_sum", "_count"),
    "summary": ("_sum", "_count"),
}
_UNITS = {"_seconds": "s", "_bytes": "bytes"}

Meaning = tuple[Series | None, bool]
"""A line's series, unless it is left out, and whether it is cumulative."""


class Scrape:
    """Pages repeat but for their numbers, so each scrape takes over what the last made of each line's head."""

    def __init__(self, out: Recorder, last: "Scrape | None", counters: Sequence[str], instance: str | None) -> None:
        self._out = out
        self._counters = counters
        self._instance = instance
        self._known: dict[str, Meaning] = last._heads if last else {}
        self._known_types: dict[str, str] = last._types if last else {}
        self._heads: dict[str, Meaning] = {}
        self._types: dict[str, str] = {}
        self._helps: dict[str, str] = {}
        self._cumulative: dict[str, bool | None] = {}
        self._seen: set[Series] = set()

    def __len__(self) -> int:
        """The series read so far, with those that are left out."""
        return len(self._heads)

    def add(self, lines: list[str]) -> None:
        now = self._out.clock()
        tally = Tally(now)
        known, heads, seen, totals, gauges = self._known, self._heads, self._seen, tally.totals, tally.gauges
        for line in lines:
            head, _, text = line.rpartition(" ")
            try:
                meaning, value = known[head], float(text)
            except (KeyError, ValueError):
                if (read := self._read(line)) is None:
                    continue
                head, meaning, value = read
            heads[head] = meaning
            series, cumulative = meaning
            if series is None:
                self._out.intake.filtered += 1
            elif series in seen or not -MAX_VALUE <= value <= MAX_VALUE:
                self._refuse(line, value)
            elif cumulative:
                seen.add(series)
                totals.append((series, now, value))
            else:
                seen.add(series)
                gauges[series] = (now, value, False)
        tally.events = len(tally)
        if tally.events:
            self._out.merge(tally)

    def _read(self, line: str) -> tuple[str, Meaning, float] | None:
        if line.lstrip()[:1] in ("#", ""):
            self._note(line)
            return None
        try:
            sample = parse_sample(line)
            return sample.head, self._known.get(sample.head) or self._interpret(sample), sample.value
        except Rejected as error:
            self._out.reject(f"{excerpt(line)}: {error}")
            return None

    def _note(self, line: str) -> None:
        match parse_comment(line):
            case "HELP", family, text:
                self._helps[family] = text
            case "TYPE", family, type_:
                self._types[family] = type_
                if self._known_types.get(family) != type_:
                    self._known.clear()

    def _refuse(self, line: str, value: float) -> None:
        if value != value:  # NaN stands for no reading, as in a summary of nothing
            return
        try:
            number(value)
            raise Rejected("the page has this series twice")
        except Rejected as error:
            self._out.reject(f"{excerpt(line)}: {error}")

    def _interpret(self, sample: Sample) -> Meaning:
        _, name, labels, _ = sample
        if name not in self._cumulative:
            self._cumulative[name] = self._classify(name)
        if (cumulative := self._cumulative[name]) is None:
            return None, False
        if self._instance:
            if "instance" in labels:
                labels["exported_instance"] = labels["instance"]
            labels["instance"] = self._instance
        return self._out.rules.series(name, tags=labels or None), cumulative

    def _classify(self, name: str) -> bool | None:
        """Whether a name is cumulative; None for the birth times that some clients add to their counters."""
        stem, _, ending = name.rpartition("_")
        family, suffix = (name, "") if name in self._types or stem not in self._types else (stem, f"_{ending}")
        if ending == "created" and any(
            self._types.get(f"{stem}{end}") in _CUMULATIVE_SUFFIXES for end in ("", "_total")
        ):
            return None
        type_ = self._types.get(family, "untyped")
        measured = name.removesuffix("_total").removesuffix("_sum")
        unit = next((unit for end, unit in _UNITS.items() if measured.endswith(end)), None)
        self._out.describe(name, unit=unit, description=self._helps.get(family))
        if any(fnmatchcase(name, glob) for glob in self._counters):
            return True
        if ending == "total" and (type_ in ("untyped", "unknown") or family != name):
            return True
        return suffix in _CUMULATIVE_SUFFIXES.get(type_, ())
