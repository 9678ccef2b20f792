"""Turning pages of metrics into a recorder's gauges and totals."""

from collections.abc import Sequence

import msgspec

from spystats.collectors.prometheus.exposition import parse_comment, parse_sample
from spystats.collectors.prometheus.families import Families
from spystats.sdk import Recorder, Rejected
from spystats.sdk.errors import excerpt
from spystats.sdk.series import Series
from spystats.sdk.tally import Tally
from spystats.sdk.values import MAX_VALUE, number


class Meaning(msgspec.Struct, gc=False):
    series: Series | None
    """None if it is left out."""
    cumulative: bool
    last_scrape: int = 0


class Line(msgspec.Struct, gc=False):
    head: str
    """The line up to its value."""
    meaning: Meaning
    next: int = 0
    """Where the line after it stood on the last page."""


class Scraper:
    """Pages repeat but for their numbers, so each line is first compared with the one that came next last time.

    That walks memory in order. A large page's dictionary outgrows the CPU's cache, and is left for the surprises.
    """

    def __init__(self, counters: Sequence[str], instance: str | None) -> None:
        self._counters = counters
        self._instance = instance
        self._scrapes = 0
        self._types: dict[str, str] = {}
        self._page: list[Line] = []
        self._by_head: dict[str, Line] = {}
        self._by_series: dict[Series, Meaning] = {}

    def __len__(self) -> int:
        """The series read so far on this page, with those that are left out."""
        return len(self._page)

    def begin(self, out: Recorder) -> None:
        if max(len(self._by_head), len(self._by_series)) > len(self._page) * 5 // 4:  # forget series that are gone
            self._by_head = {line.head: line for line in self._page}
            self._by_series = {line.meaning.series: line.meaning for line in self._page if line.meaning.series}
        self._out = out
        self._scrapes += 1
        self._last_page, self._page, self._position = self._page, [], 0
        self._last_types, self._types = self._types, {}
        self._families = Families(out, self._types, self._counters, self._instance)

    def add(self, lines: list[str]) -> None:
        now = self._out.clock()
        tally = Tally(now)
        last_page, page, scrape, position = self._last_page, self._page, self._scrapes, self._position
        totals, gauges, count = tally.totals, tally.gauges, len(page)
        for text in lines:
            head, _, digits = text.rpartition(" ")
            try:
                if position >= len(last_page) or (line := last_page[position]).head != head:
                    line = self._line_for(head)
                value = float(digits)
            except (KeyError, ValueError):
                if (read := self._read(text)) is None:
                    continue
                line, value = read
            position = line.next
            line.next = count = count + 1
            page.append(line)
            meaning = line.meaning
            if (series := meaning.series) is None:
                self._out.intake.filtered += 1
            elif meaning.last_scrape == scrape or not -MAX_VALUE <= value <= MAX_VALUE:
                self._refuse(text, value)
            elif meaning.cumulative:
                meaning.last_scrape = scrape
                totals.append((series, now, value))
            else:
                meaning.last_scrape = scrape
                gauges[series] = (now, value, False)
        self._position = position
        tally.events = len(tally)
        if tally.events:
            self._out.merge(tally)

    def _line_for(self, head: str) -> Line:
        """Raises KeyError unless the head, or both its name and its labels, were seen before."""
        return self._by_head.get(head) or self._new_line(head, *self._families.recombine(head))

    def _read(self, text: str) -> tuple[Line, float] | None:
        if text.lstrip()[:1] in ("#", ""):
            self._note(text)
            return None
        try:
            sample = parse_sample(text)
            line = self._by_head.get(sample.head) or self._new_line(sample.head, *self._families.interpret(sample))
        except Rejected as error:
            self._out.reject(f"{excerpt(text)}: {error}")
            return None
        return line, sample.value

    def _new_line(self, head: str, series: Series | None, cumulative: bool) -> Line:
        meaning = Meaning(series, cumulative)
        if series:  # two spellings of one series share it
            meaning = self._by_series.setdefault(series, meaning)
            meaning.cumulative = cumulative
        line = self._by_head[head] = Line(head, meaning)
        return line

    def _note(self, text: str) -> None:
        match parse_comment(text):
            case "HELP", family, description:
                self._families.helps[family] = description
            case "TYPE", family, type_:
                self._types[family] = type_
                if self._last_types.get(family) != type_ and self._last_page:
                    self._last_page.clear()
                    self._by_head.clear()

    def _refuse(self, line: str, value: float) -> None:
        if value != value:  # NaN stands for no reading, as in a summary of nothing
            return
        try:
            number(value)
            raise Rejected("the page has this series twice")
        except Rejected as error:
            self._out.reject(f"{excerpt(line)}: {error}")
