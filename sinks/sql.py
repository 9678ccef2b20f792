"""Writing a batch to MySQL or SQLite, exactly once."""

import time
from collections.abc import AsyncIterator, Iterator, Sequence
from datetime import UTC, datetime

from spystats.db import Database, DatabaseError, Failure, Session, tables
from spystats.db.schema import ensure_schema
from spystats.sdk import Batch, Refused, Writer
from spystats.sdk.entries import EntryColumns
from spystats.sdk.sketch import members_in_pieces
from spystats.sinks.catalogue import Catalogue
from spystats.sinks.marks import mark_written
from spystats.sinks.replay import deleted_since
from spystats.sinks.things import apply_operations, sweep_expired

_WRONG_CHARSET = (1366, 3988)
_SWEEP_SECONDS = 60


async def open_writer(database: Database) -> AsyncIterator[Writer]:
    """The body of a SQL sink's `open`."""
    async with database:
        await ensure_schema(database)
        yield SqlWriter(database).write


class SqlWriter:
    """A batch's rows and its receipt commit together, so offering it again adds nothing."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._catalogue = Catalogue(database)
        self._next_sweep = 0.0

    async def write(self, batch: Batch) -> None:
        if time.monotonic() >= self._next_sweep:
            self._next_sweep = time.monotonic() + _SWEEP_SECONDS
            await sweep_expired(self._database)
        whole = EntryColumns(batch.entries)
        all_keys = await self._catalogue.keys(whole.names, whole.kinds, batch.descriptions)

        async def store(session: Session) -> None:
            if not await _take_receipt(session, batch):
                return
            entries, keys = whole, all_keys
            if deleted := await deleted_since(session, batch.entries):
                kept = [position for position in range(len(keys)) if position not in deleted]
                entries, keys = EntryColumns([batch.entries[at] for at in kept]), [keys[at] for at in kept]
            stats = dict(zip(tables.STATS.columns, entries.stats(keys), strict=False))
            # Only with the receipt in hand is it certain that no earlier try stored these rows.
            try:
                if batch.operations:
                    await apply_operations(session, batch.operations)
                await session.insert_columns(tables.STATS.name, stats)
                sketches = list(_sketch_rows(entries, keys, session.statement_limit))
                await session.insert(tables.SKETCHES.name, list(tables.SKETCHES.columns), sketches)
            except DatabaseError as error:
                if error.failure not in (Failure.BAD_ROW, Failure.DUPLICATE):
                    raise
                advice = "; `spystats migrate --convert-charset` makes the table utf8mb4"
                raise Refused(f"{error}{advice if error.code in _WRONG_CHARSET else ''}") from None
            await mark_written(session, entries, keys)

        await self._database.transact(store)


async def _take_receipt(session: Session, batch: Batch) -> bool:
    try:
        await session.insert(tables.RECEIPTS.name, list(tables.RECEIPTS.columns), [(batch.id, datetime.now(UTC))])
    except DatabaseError as error:
        if error.failure is not Failure.DUPLICATE:
            raise
        return False
    return True


def _sketch_rows(entries: EntryColumns, keys: Sequence[str], statement_limit: int) -> Iterator[tuple[object, ...]]:
    for kind, series, sketch in entries.sketches(keys):
        for piece in members_in_pieces(sketch, statement_limit) if kind == "distinct" else [sketch]:
            yield (*series, piece)
