"""The spool's record of the open windows, and of all that must commit together with them."""

import sqlite3
import time
from collections.abc import Iterator, Mapping
from enum import Enum, auto

import msgspec

from spystats.sdk.encoding import encode
from spystats.sdk.tally import Changes, Description
from spystats.sdk.windows import Level

_DAY = 86_400
REQUEST_SECONDS, MOST_REQUESTS = _DAY, 5_000_000
LEVEL_SECONDS, MOST_LEVELS = 35 * _DAY, 1_000_000
PRODUCER_SECONDS = 400 * _DAY
MOST_DESCRIPTIONS = 50_000


class Submission(msgspec.Struct):
    """Changes that commit as one, with what makes a repeat of them recognisable."""

    changes: list[Changes]
    owner: str | None = None
    """The collector whose state the changes carry."""
    request: tuple[bytes, bytes] | None = None
    """Digests of an idempotency key and of the content that came with it."""
    producer: tuple[str, int] | None = None
    """A client's id and the number of this submission, which rises with each new one."""

    @property
    def events(self) -> int:
        return sum(changes.events for changes in self.changes)


class Verdict(Enum):
    NEW = auto()
    REPEAT = auto()
    KEY_REUSED = auto()
    """The idempotency key came before with other content."""


class Journal:
    """The caller supplies the transactions."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute
        self._run_many = connection.executemany

    def admit(self, submission: Submission) -> Verdict:
        """Recognise a repeat, or else remember the submission and save its collector's state."""
        if submission.request:
            key, digest = submission.request
            for (earlier,) in self._run("SELECT digest FROM requests WHERE key = ?", [key]).fetchall():
                return Verdict.REPEAT if earlier == digest else Verdict.KEY_REUSED
            self._run("INSERT INTO requests (key, digest, seen) VALUES (?, ?, ?)", [key, digest, int(time.time())])
        if submission.producer:
            if self._run("SELECT 1 FROM producers WHERE name = ? AND sequence >= ?", submission.producer).fetchall():
                return Verdict.REPEAT
            self._run("REPLACE INTO producers VALUES (?, ?, ?)", [*submission.producer, int(time.time())])
        for changes in submission.changes:
            if changes.state is not None and submission.owner is not None:
                self._run("REPLACE INTO states VALUES (?, ?)", [submission.owner, changes.state])
        return Verdict.NEW

    def append(self, changes: list[Changes]) -> int:
        """Returns the bytes written."""
        body = encode([Changes(some.tallies, some.sampled) for some in changes])
        self._run("INSERT INTO journal (events, body) VALUES (?, ?)", [sum(some.events for some in changes), body])
        return len(body)

    def entries(self) -> Iterator[tuple[int, int, bytes]]:
        """Each entry's number, events and encoded list of changes, oldest first."""
        return self._run(
            "SELECT id, CAST(TOTAL(events) AS INT), CAST(IFNULL(body, '') AS BLOB) FROM journal GROUP BY id"
        )

    def remove(self, number: int) -> None:
        self._run("DELETE FROM journal WHERE id = ?", [number])

    def clear(self, levels: Mapping[bytes, Level]) -> None:
        """Empty the journal, keeping the levels that a replay of it would have arrived at."""
        now = int(time.time())
        self._run("DELETE FROM journal")
        self._run_many("REPLACE INTO levels VALUES (?, ?, ?, ?)", ((key, *level, now) for key, level in levels.items()))

    def level(self, key: bytes) -> Level | None:
        level: Level | None = self._run("SELECT time, value FROM levels WHERE name = ?", [key]).fetchone()
        return level

    def state(self, owner: str) -> bytes | None:
        for (state,) in self._run("SELECT state FROM states WHERE name = ?", [owner]).fetchall():
            return bytes(state)
        return None

    def describe(self, descriptions: Mapping[str, Description]) -> None:
        rows = ((name, described.unit, described.description) for name, described in descriptions.items())
        self._run_many("REPLACE INTO descriptions VALUES (?, ?, ?)", rows)

    def descriptions(self) -> dict[str, Description]:
        return {name: Description(unit, text) for name, unit, text in self._run("SELECT * FROM descriptions")}

    def forget_old(self) -> None:
        now = time.time()
        self._run("DELETE FROM requests WHERE id <= (SELECT MAX(id) FROM requests) - ?", [MOST_REQUESTS])
        self._run(
            "DELETE FROM requests"
            " WHERE id < IFNULL((SELECT id FROM requests WHERE seen >= ? ORDER BY id LIMIT 1), 9e18)",
            [now - REQUEST_SECONDS],
        )
        self._run("DELETE FROM producers WHERE seen < ?", [now - PRODUCER_SECONDS])
        self._run("DELETE FROM levels WHERE seen < ?", [now - LEVEL_SECONDS])
        kept = 0
        for seen, levels in self._run("SELECT seen, COUNT(*) FROM levels GROUP BY seen ORDER BY seen DESC").fetchall():
            if kept >= MOST_LEVELS:
                self._run("DELETE FROM levels WHERE seen <= ?", [seen])
                break
            kept += levels
