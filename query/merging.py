"""Merging stored sketches, which SQL can't do, a page at a time and off the event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from spystats.query.reader import Rows
from spystats.query.sources import Source
from spystats.sdk.sketch import HASH_BYTES, Sketch, members_in_pieces

_PAGE_ROWS = 4_000


class Observations:
    def __init__(self) -> None:
        self.sketch = Sketch()

    def add(self, encoded: bytes) -> None:
        self.sketch.merge(Sketch.decode(encoded))

    def encoded(self, statement_limit: int) -> Iterator[bytes]:
        yield self.sketch.encode()


class Members:
    """A set of hashes, in 8 bytes each."""

    def __init__(self) -> None:
        self._hashes = bytearray()
        self._unique_bytes = 0

    def add(self, encoded: bytes) -> None:
        first = not self._hashes
        self._hashes += encoded
        if first:
            self._unique_bytes = len(encoded)
        elif len(self._hashes) > 2 * self._unique_bytes + 65_536:
            self._drop_repeats()

    def count(self) -> int:
        self._drop_repeats()
        return len(self._hashes) // HASH_BYTES

    def encoded(self, statement_limit: int) -> Iterator[bytes]:
        self._drop_repeats()
        yield from members_in_pieces(self._hashes, statement_limit)

    def _drop_repeats(self) -> None:
        if len(self._hashes) > self._unique_bytes:
            import numpy

            hashes = numpy.sort(numpy.frombuffer(self._hashes, "<u8"))
            self._hashes = bytearray(hashes[numpy.append(True, hashes[1:] != hashes[:-1])].tobytes())
            self._unique_bytes = len(self._hashes)


@dataclass
class Group:
    shown: tuple[Any, ...]
    """The first of its rows, without the sketch."""
    merged: Observations | Members


@dataclass
class Merger:
    """Takes rows that end in a sketch."""

    identity: Callable[[tuple[Any, ...]], Hashable]
    holds_members: Callable[[tuple[Any, ...]], bool]
    groups: dict[Hashable, Group] = field(default_factory=dict)

    async def add(self, rows: Rows) -> None:
        if rows:
            await asyncio.to_thread(self._add, rows)

    async def read(
        self, fetch: Callable[[str], Awaitable[Rows]], columns: str, source: Source, rows_of: Callable[[Source], str]
    ) -> None:
        """Add a source's rows, halving its time until they fit a page. `rows_of` gives FROM and WHERE."""
        pending = [source]
        while pending:
            part = pending.pop()
            rows, start, stop = rows_of(part), part.spans[0][0], part.spans[-1][1]
            if stop - start > 1 and await fetch(f"SELECT 1 {rows} LIMIT 1 OFFSET {_PAGE_ROWS}"):
                middle = (start + stop) // 2
                pending += [part.within(start, middle), part.within(middle, stop)]
            else:
                await self.add(await fetch(f"SELECT {columns}, sketch {rows}"))

    async def encoded(self, statement_limit: int) -> list[tuple[Any, list[bytes]]]:
        """Each group's identity, and its sketch in pieces that fit a statement."""
        return await asyncio.to_thread(
            lambda: [(identity, list(group.merged.encoded(statement_limit))) for identity, group in self.groups.items()]
        )

    def _add(self, rows: Rows) -> None:
        for row in rows:
            identity = self.identity(row)
            if (group := self.groups.get(identity)) is None:
                group = self.groups[identity] = Group(
                    row[:-1], Members() if self.holds_members(row) else Observations()
                )
            group.merged.add(row[-1])
