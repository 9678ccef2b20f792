"""A series' result for one window, and the rows that such entries become."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from spystats.sdk.keys import PARTS, PERCENTILES, Kind, part_keys
from spystats.sdk.series import Series, series_columns
from spystats.sdk.sketch import Sketch


class Entry(msgspec.Struct, array_like=True, gc=False):
    """A row, or an observation's seven. It is stored whole or not at all."""

    kind: Kind
    series: Series
    time: int
    value: float | None
    sketch: bytes = b""
    """An observation's sketch, or the hashes of a distinct count's members."""
    stamp: int = 0
    """For a tracked thing's series, when it was last recorded."""


class Row(NamedTuple):
    """A row of `spy_stats` without its id, and then the kind of its key."""

    stat_time: datetime
    stat_key: str
    server: str | None
    world: str | None
    chunk_x: int | None
    chunk_z: int | None
    uuid: str | None
    numeric_value: float | None
    string_value: str | None
    kind: Kind


class EntryColumns:
    """Entries a column at a time, which spares a Python step for each row."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        self.kinds = [entry.kind for entry in entries]
        self.times = [entry.time for entry in entries]
        self.names, *self._dimensions = series_columns([entry.series for entry in entries])

    def stats(self, keys: Sequence[str]) -> list[Sequence[Any]]:
        """A column for each field of `Row`, given each entry's `stat_key`."""
        values = [entry.value for entry in self._entries]
        shared = [list(map(_utc, self.times)), *self._dimensions, self.kinds]
        if "observe" in self.kinds:
            sources, keys, values = self._with_parts(keys)
            shared = list(map(itemgetter(*sources), shared))
        times, *place, strings, kinds = shared
        return [times, keys, *place, values, strings, kinds]

    def sketches(self, keys: Sequence[str]) -> list[tuple[Kind, tuple[object, ...], bytes]]:
        """For each entry with a sketch: its kind, its time, key and dimensions, and the sketch."""
        if "observe" not in self.kinds and "distinct" not in self.kinds:
            return []
        return [
            (entry.kind, (_utc(entry.time), keys[at], *[column[at] for column in self._dimensions]), entry.sketch)
            for at, entry in enumerate(self._entries)
            if entry.sketch
        ]

    def _with_parts(self, keys: Sequence[str]) -> tuple[list[int], list[str], list[float | None]]:
        """For each row: the position of its entry, its key and its value."""
        sources: list[int] = []
        row_keys: list[str] = []
        values: list[float | None] = []
        for position, (entry, key) in enumerate(zip(self._entries, keys, strict=True)):
            if entry.kind == "observe":
                sketch = Sketch.decode(entry.sketch)
                sources += [position] * len(PARTS)
                row_keys += part_keys(key)
                values += (sketch.count, sketch.sum, sketch.min, sketch.max, *sketch.quantiles(PERCENTILES.values()))
            else:
                sources.append(position)
                row_keys.append(key)
                values.append(entry.value)
        return sources, row_keys, values


@lru_cache(maxsize=1024)
def _utc(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
