"""The sealed batches in the spool, and which sink still needs which."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from spystats.sdk import Batch
from spystats.sdk.encoding import decode, encode

_DELIVERABLE = "sink = ? AND refusal IS NULL"
_PARTS_PER_SPLIT = 8


class Waiting(NamedTuple):
    batch: int
    position: int
    ordered: bool


class Finished(NamedTuple):
    """What taking a batch off one sink's queue amounted to."""

    rows: int = 0
    stored_events: int = 0
    lost_events: int = 0


class SinkBacklog(NamedTuple):
    batches: int = 0
    rows: int = 0
    set_aside_rows: int = 0


class Backlog:
    """The caller supplies the transactions."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute

    def add(self, batch: Batch, sinks: Iterable[str], position: int | None = None) -> None:
        number = self._run("INSERT INTO batches (body) VALUES (?)", [encode(batch)]).lastrowid or 0
        self.enqueue(number, batch, sinks, position)

    def enqueue(self, number: int, batch: Batch, sinks: Iterable[str], position: int | None = None) -> None:
        for sink in sinks:
            self._run(
                "INSERT INTO queue (batch, sink, position, ordered, events, row_count) VALUES (?, ?, ?, ?, ?, ?)",
                [number, sink, position or number, batch.ordered, batch.events, batch.row_count],
            )

    def waiting(self, sink: str, limit: int) -> list[Waiting]:
        rows = self._run(
            f"SELECT batch, position, ordered FROM queue WHERE {_DELIVERABLE} ORDER BY position, batch LIMIT ?",
            [sink, limit],
        )
        return list(map(Waiting._make, rows))

    def last_position(self, sink: str) -> int:
        [(position,)] = self._run(f"SELECT COALESCE(MAX(position), 0) FROM queue WHERE {_DELIVERABLE}", [sink])
        return int(position)

    def body(self, number: int) -> bytes | None:
        """The encoded batch, unless it has left the spool."""
        for (body,) in self._run("SELECT CAST(body AS BLOB) FROM batches WHERE id = ?", [number]):
            return body or b""
        return None

    def finish(self, sink: str, number: int, *, stored: bool) -> Finished:
        """Take a batch off a sink's queue. Its events are settled when the last sink is done with it."""
        found = self._run("SELECT events, row_count, stored FROM queue WHERE batch = ? AND sink = ?", [number, sink])
        for events, rows, stored_elsewhere in found.fetchall():
            self._run("DELETE FROM queue WHERE batch = ? AND sink = ?", [number, sink])
            if self._run("UPDATE queue SET stored = stored OR ? WHERE batch = ?", [stored, number]).rowcount:
                return Finished(rows)
            self._run("DELETE FROM batches WHERE id = ?", [number])
            return Finished(rows, events, 0) if stored or stored_elsewhere else Finished(rows, 0, events)
        return Finished()

    def isolate(self, sink: str, waiting: Waiting, batch: Batch, reason: str) -> None:
        """Narrow down a refusal: queue the batch again in parts, or set it aside if it is one entry."""
        if batch.size <= 1:
            self._run("UPDATE queue SET refusal = ? WHERE batch = ? AND sink = ?", [reason, waiting.batch, sink])
            return
        # The parts take over the events, unless another sink's copy still stands for them.
        batch.events = self.finish(sink, waiting.batch, stored=True).stored_events
        for part in batch.split(_PARTS_PER_SPLIT):
            self.add(part, [sink], waiting.position if batch.ordered else None)

    def set_aside(self, sink: str | None = None) -> Iterator[tuple[str, int, str]]:
        """The sink, batch number and reason of each entry that was refused."""
        where = "refusal IS NOT NULL AND sink = COALESCE(?, sink)"
        return iter(
            self._run(f"SELECT sink, batch, refusal FROM queue WHERE {where} ORDER BY batch", [sink]).fetchall()
        )

    def read(self, number: int) -> Batch:
        return decode(self.body(number) or b"", Batch)

    def replay(self, sink: str | None = None) -> None:
        self._run("UPDATE queue SET refusal = NULL WHERE refusal IS NOT NULL AND sink = COALESCE(?, sink)", [sink])

    def batches_of(self, sink: str) -> list[int]:
        return [number for (number,) in self._run("SELECT batch FROM queue WHERE sink = ?", [sink])]

    def unqueued(self) -> list[int]:
        """Batches that no sink waits for, which only damage leaves behind."""
        return [number for (number,) in self._run("SELECT id FROM batches WHERE id NOT IN (SELECT batch FROM queue)")]

    def oldest_held_only_by(self, sinks: list[str]) -> int | None:
        among = ",".join("?" * len(sinks))
        [(number,)] = self._run(
            f"SELECT (SELECT batch FROM queue GROUP BY batch HAVING MIN(sink IN ({among})) ORDER BY batch LIMIT 1)",
            sinks,
        )
        return None if number is None else int(number)

    def follow_renames(self, destinations: Mapping[str, str | None]) -> dict[str, str]:
        """Record today's sinks, moving a backlog along with its destination. Returns old and new names."""
        before = dict(self._run("SELECT name, destination FROM sinks").fetchall())
        arrived = {to: name for name, to in destinations.items() if to is not None and before.get(name) != to}
        renames = {old: arrived[to] for old, to in before.items() if to in arrived and destinations.get(old) != to}
        # By way of a name that no sink can have, since two sinks may have swapped theirs.
        for old in renames:
            self.reassign(old, f"\n{old}")
            self._run("DELETE FROM sinks WHERE name = ?", [old])
        for old, new in renames.items():
            self.reassign(f"\n{old}", new)
        for name, to in destinations.items():
            if before.get(name, ...) != to or name in renames:
                self._run("REPLACE INTO sinks VALUES (?, ?)", [name, to])
        return renames

    def reassign(self, old: str, new: str) -> None:
        self._run("UPDATE OR REPLACE queue SET sink = ? WHERE sink = ?", [new, old])

    def by_sink(self) -> dict[str, SinkBacklog]:
        rows = self._run(
            "SELECT sink, SUM(refusal IS NULL), SUM(row_count * (refusal IS NULL)),"
            " SUM(row_count * (refusal IS NOT NULL)) FROM queue GROUP BY sink"
        )
        return {sink: SinkBacklog(*figures) for sink, *figures in rows}

    def events(self) -> int:
        [(events,)] = self._run("SELECT TOTAL(events) FROM (SELECT MAX(events) AS events FROM queue GROUP BY batch)")
        return int(events)

    def is_empty(self) -> bool:
        return self._run("SELECT 1 FROM queue LIMIT 1").fetchone() is None
