"""From the text of a log to a recorder."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

from spystats.collectors.tail.formats import Columns, Cutter
from spystats.collectors.tail.metrics import Metric, MetricWriter
from spystats.collectors.tail.times import TimeReader
from spystats.sdk import Recorder, Rejected
from spystats.sdk.events import record_documents


class Rule(NamedTuple):
    """One way to cut a line, and the metrics that are made of its fields."""

    cut: Cutter
    metrics: Sequence[Metric]


class LineReader:
    def __init__(self, out: Recorder, rules: Sequence[Rule], time_field: str | None, times: TimeReader) -> None:
        """With no rules, each line is an event in JSON."""
        self._out = out
        self._rules = [(rule.cut, [MetricWriter(metric, out) for metric in rule.metrics]) for rule in rules]
        self._time_field = time_field
        self._times = times
        self._read = self._matched = 0

    def record(self, text: str, source: str) -> None:
        def reject(reason: str, events: int = 1) -> None:
            self._out.reject(f"{source}: {reason}", events)

        for odd, plain in (("\r", "\n"), ("\0", "")):
            if odd in text:
                text = text.replace(odd, plain)
        lines = list(filter(str.strip, text.split("\n")))
        self._read += len(lines)
        if not self._rules:
            self._matched += record_documents(list(map(str.encode, lines)), self._out).accepted
        for cut, writers in self._rules:
            matched, columns = cut(lines, reject)
            self._matched += matched
            if self._time_field:
                columns, times, starts = self._dated(columns, columns[self._time_field], reject)
            else:
                times = starts = [self._out.clock()] * matched
            for writer in writers if times else ():
                writer.write(columns, times, starts, reject)
        self._out.report("lines_read", self._read)
        self._out.report("lines_matched", self._matched)

    def _dated(
        self, columns: Columns, written: list[Any], reject: Callable[..., None]
    ) -> tuple[Columns, list[float], list[float]]:
        """The lines whose time can be read, with those times and the starts of their windows."""
        times, faults = {}, {}
        for value in set(written):
            try:
                times[value] = self._times.read(value)
            except Rejected as error:
                faults[value] = str(error)
        if faults:
            usable = [value in times for value in written]
            for value in filter(faults.__contains__, written):
                reject(faults[value])
            columns = {field: list(compress(column, usable)) for field, column in columns.items()}
            written = list(compress(written, usable))
        window = getattr(self._out, "window", 1)
        starts = {value: time // window * window for value, time in times.items()}
        return columns, list(map(times.__getitem__, written)), list(map(starts.__getitem__, written))
