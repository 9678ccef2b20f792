"""Direct mode: the agent's windows, writer and query engine, run inside the application."""

from collections.abc import Callable
from hashlib import blake2b
from itertools import islice
from pathlib import Path
from threading import BoundedSemaphore
from typing import Any

from spystats.client.destination import Refusal
from spystats.client.errors import Unavailable
from spystats.client.inline import Runner
from spystats.db import Database, DatabaseError, open_database
from spystats.db.schema import ensure_schema
from spystats.query.things import Read
from spystats.sdk import Batch, ConfigError, Refused
from spystats.sdk.batch import batches
from spystats.sdk.encoding import decode
from spystats.sdk.recorder import MAX_DESCRIPTIONS
from spystats.sdk.tally import Changes, Description
from spystats.sdk.windows import Windows
from spystats.sinks.sql import SqlWriter

_MOST_LEVELS = 200_000
_MOST_READERS = 4
_PARTS_PER_SPLIT = 8


def opener(url: str, folder: Path) -> Callable[[], Database]:
    if open_database(url, folder=folder).location.endswith("/"):
        raise ConfigError("the URL must name the database, as in mysql://user:password@host:3306/database")
    return lambda: open_database(url, folder=folder, create=True)


class Direct:
    def __init__(self, name: str, open_database: Callable[[], Database], window: float) -> None:
        self.name = name
        self._open_database = open_database
        self._windows = Windows(window)
        self._descriptions: dict[str, Description] = {}
        self._writing: tuple[Runner, SqlWriter] | None = None
        self._idle_readers: list[Runner] = []
        self._reading = BoundedSemaphore(_MOST_READERS)
        self._has_schema = False

    def prepare(self, changes: Changes) -> Changes:
        """Resolves totals and gauge changes now, so that every try at a batch writes the same rows."""
        windows = self._windows
        windows.add(changes)
        tallies = windows.tallies()
        windows.reopen([])
        if len(windows.levels) > _MOST_LEVELS:
            latest = sorted(windows.levels.items(), key=lambda level: level[1][0], reverse=True)
            windows.levels = dict(islice(latest, _MOST_LEVELS * 3 // 4))
        return Changes(tallies, descriptions=changes.descriptions)

    def connect(self) -> None:
        if self._writing is None:
            runner = Runner(self._open_database())
            self._writing = runner, SqlWriter(runner.database)
        self._writing[0].run(self._ensure_schema)

    def send(self, key: str, changes: bytes) -> Refusal | None:
        assert self._writing is not None
        runner, writer = self._writing
        sent, windows = decode(changes, Changes), Windows(self._windows.window)
        if len(self._descriptions) < MAX_DESCRIPTIONS:
            self._descriptions |= sent.descriptions
        windows.add(sent)  # a queue may hold batches that were made for an agent

        async def write_all(_: Database) -> list[Refusal]:
            refusals = []
            for number, batch in enumerate(batches(windows.tallies())):
                batch.id = blake2b(f"{key}/{number}".encode(), digest_size=16).hexdigest()
                refusals += await self._write(writer, batch)
            return refusals

        try:
            refusals = runner.run(write_all)
        except DatabaseError:
            # It may be an emptied database that answers next.
            self._has_schema, self._writing = False, (runner, SqlWriter(runner.database))
            raise
        return Refusal(sum(refusal.events for refusal in refusals), refusals[-1].reason) if refusals else None

    def read(self, read: Read, fresh: bool) -> Any:
        async def answer(database: Database) -> Any:
            await self._ensure_schema(database)
            return await read.answer(database, {})

        with self._reading:
            try:
                runner = self._idle_readers.pop()
            except IndexError:
                runner = Runner(self._open_database())
            try:
                return runner.run(answer)
            except DatabaseError as error:
                raise Unavailable(str(error)) from None
            finally:
                self._idle_readers.append(runner)

    def close(self) -> None:
        for runner in [*self._idle_readers, *(self._writing[:1] if self._writing else ())]:
            runner.close()

    async def _ensure_schema(self, database: Database) -> None:
        if not self._has_schema:
            await ensure_schema(database)
            self._has_schema = True

    async def _write(self, writer: SqlWriter, batch: Batch) -> list[Refusal]:
        """A row that the server refuses costs only itself."""
        batch.descriptions = self._descriptions
        try:
            await writer.write(batch)
        except Refused as refusal:
            if batch.size == 1:
                return [Refusal(batch.events, str(refusal))]
            return [lost for part in batch.split(_PARTS_PER_SPLIT) for lost in await self._write(writer, part)]
        return []
