"""Which questions the archive can answer in place of the raw rows that have expired."""

from collections.abc import Sequence

from spystats.db.expressions import any_of
from spystats.query.calendar import HOUR
from spystats.query.errors import Unanswerable
from spystats.query.plan import floor_to
from spystats.query.reader import Reader
from spystats.query.slices import Slice
from spystats.query.sources import Source, bucket_start, utc_text
from spystats.query.times import age


async def usable_edge(reader: Reader, edge: int, written: float | str | None, slices: Sequence[Slice]) -> int:
    """An age such as "90d" seldom falls on the hour, and the archive has nothing finer."""
    if age(written) is None or edge >= reader.archived_until:
        return edge
    for part in slices:
        table = part.family.archive
        hour = Source(table, [(floor_to(edge, HOUR), edge)]).where(reader.sql, part.keys)
        if await reader.fetch(f"SELECT 1 FROM {table.name} WHERE {hour} AND last_time >= {edge} LIMIT 1"):
            return floor_to(edge, HOUR)
    return edge


async def refuse_if_expired(reader: Reader, part: Slice, source: Source, lacking: set[str]) -> None:
    """Raw rows that the answer needs may have been folded into the archive."""
    wider = Source(source.table, [(floor_to(start, HOUR), stop) for start, stop in source.spans])
    conditions = [wider.where(part.sql, part.keys), *part.filters(source.table), f"last_time >= {part.start}"]
    if not lacking:
        split = [f"unix_time < {part.start}", f"last_time >= {part.stop}"]
        if part.runs:
            split.append(f"{bucket_start('unix_time', part.runs)} <> {bucket_start('last_time', part.runs)}")
        conditions.append(any_of(split))
    expired = f"SELECT MAX(last_time) FROM {source.table.name} WHERE {' AND '.join(conditions)}"
    [(latest,)] = await reader.fetch(expired)
    if latest is None:
        return
    if lacking:
        kept = "single values" if "numeric_value" in lacking else " or ".join(sorted(lacking))
        reason = f"the archive keeps no {kept}"
    else:
        reason = "the archive has only whole hours of UTC, which this range or its buckets would split"
    raise Unanswerable(
        f"raw rows that this needs have expired, and {reason}; ask since {utc_text(floor_to(latest, HOUR) + HOUR)}"
    )
