"""Deleting everything that is stored about some series."""

from collections.abc import Sequence
from typing import NamedTuple

from spystats.db.database import Session
from spystats.db.errors import DatabaseError, Failure
from spystats.db.expressions import Expressions, column_of
from spystats.db.marks import mark_hours
from spystats.db.rollup_tables import ARCHIVE, ARCHIVE_SKETCHES, ROLLUPS
from spystats.db.tables import SKETCHES, STATS, Table
from spystats.sdk.keys import part_keys

_IDS_PER_DELETE = 2_000


class Newer(NamedTuple):
    """The rows to spare: raw ones past these ids, and archived ones past this time."""

    last_row: int
    last_sketch: int
    time: int


async def erase(
    session: Session, names: Sequence[str], dimension: str, values: Sequence[str], spared: Newer | None = None
) -> None:
    """Delete the rows of some keys whose column or tag has one of the values, wherever they are kept.

    `names` are full names, of any kind; one that ends in `*` is a prefix. Call it inside `Database.transact`.
    """
    sql = await Expressions.of(session)
    if not (keys := await _stat_keys(session, names)):
        return
    wanted = sql.exactly_among(sql.dimension(dimension), values)
    condition = f"{sql.exactly_among('stat_key', keys)} AND {wanted}"
    hours = set()
    for table in (STATS, SKETCHES, ARCHIVE, ARCHIVE_SKETCHES):
        if column_of(dimension) in table.columns:
            # By id, since a DELETE that searched would lock every row that it looked at.
            rows = await session.fetch(f"SELECT id, {sql.unix_time(table)} FROM {table.name} WHERE {condition}")
            await delete_ids(session, table, [id_ for id_, time in rows if not _is_spared(spared, table, id_, time)])
            hours |= {time // 3600 * 3600 for _, time in rows}
    if hours:
        await mark_hours(session, dict.fromkeys(hours, keys))
        during = f"unix_time BETWEEN {min(hours) // 86_400 * 86_400} AND {max(hours)}"
        for table in ROLLUPS:
            if column_of(dimension) in table.columns:
                await session.execute(f"DELETE FROM {table.name} WHERE {condition} AND {during}")


async def delete_ids(session: Session, table: Table, ids: Sequence[int]) -> None:
    """It is a conflict if one is gone already: the row may have moved to the archive."""
    for first in range(0, len(ids), _IDS_PER_DELETE):
        some = ids[first : first + _IDS_PER_DELETE]
        # With the bounds, a small table is not scanned, and locked, as a whole.
        where = f"id BETWEEN {min(some)} AND {max(some)} AND id IN ({','.join(map(str, some))})"
        if await session.execute(f"DELETE FROM {table.name} WHERE {where}") != len(some):
            raise DatabaseError(f"rows of {table.name} were deleted by two at once", Failure.CONFLICT)


def _is_spared(spared: Newer | None, table: Table, id_: int, time: int) -> bool:
    if spared is None:
        return False
    if table in (STATS, SKETCHES):
        return id_ > (spared.last_row if table is STATS else spared.last_sketch)
    return time > spared.time


async def _stat_keys(session: Session, names: Sequence[str]) -> list[str]:
    catalogue = Expressions(session.dialect)
    prefixes = [name[:-1] for name in names if name.endswith("*")]
    conditions = [catalogue.among("name", names)]
    conditions += [f"SUBSTR(name, 1, {len(prefix)}) = {catalogue.text(prefix)}" for prefix in prefixes]
    keys = []
    for key, kind in await session.fetch(f"SELECT stat_key, kind FROM spy_keys WHERE {' OR '.join(conditions)}"):
        keys += [key, *(part_keys(key) if kind == "observe" else ())]
    return keys
