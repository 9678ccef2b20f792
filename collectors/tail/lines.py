"""From the text of a log to a recorder."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spystats.collectors.tail.formats import Columns, Cutter, Reject
from spystats.collectors.tail.metrics import Metric, MetricWriter
from spystats.collectors.tail.times import TimeReader
from spystats.sdk import Recorder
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
        self._only_windows_matter = all(metric.is_per_window for rule in rules for metric in rule.metrics)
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
            if not matched:
                continue
            for some, times in self._by_window(columns, matched, reject):
                for writer in writers:
                    writer.write(some, times, reject)
        self._out.report("lines_read", self._read)
        self._out.report("lines_matched", self._matched)

    def _by_window(self, columns: Columns, lines: int, reject: Reject) -> Iterator[tuple[Columns, list[float]]]:
        """For each window, its lines and their times. A line whose time can't be read is in none."""
        if not self._time_field:
            yield columns, [self._out.clock()] * lines
            return
        written, window = columns[self._time_field], self._out.window
        if self._only_windows_matter and (earliest := self._times.earliest_in_one_window(written, window)):
            yield columns, [earliest] * lines
            return
        read, faults = self._times.read_all(set(written))
        if not faults and min(read.values()) // window == max(read.values()) // window:
            yield columns, list(map(read.__getitem__, written))
            return
        windows = defaultdict(list)
        for line, value in enumerate(written):
            if value in faults:
                reject(faults[value])
            else:
                windows[read[value] // window].append(line)
        for chosen in windows.values():
            some = {field: list(map(column.__getitem__, chosen)) for field, column in columns.items()}
            yield some, list(map(read.__getitem__, some[self._time_field]))
