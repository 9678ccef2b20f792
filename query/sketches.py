"""Answering from sketches: percentiles and histograms of observations, and distinct counts."""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from spystats.db.expressions import CHUNKS
from spystats.query.description import Statement
from spystats.query.merging import Group, Members, Merger
from spystats.query.reader import Reader
from spystats.query.shaping import Cell, check_size
from spystats.query.slices import Slice
from spystats.query.sources import Source
from spystats.sdk.sketch import bucket_value


def sketch_statements(part: Slice, sources: Sequence[Source]) -> list[Statement]:
    return [Statement(str(one), f"SELECT {_columns(part, one)}, sketch {part.rows_of(one)}") for one in sources]


async def merge_sketches(reader: Reader, part: Slice, sources: Sequence[Source], width: float | None) -> list[Cell]:
    shown = 1 + len(part.dimensions)
    merger = Merger(lambda row: (row[0], row[shown:-1]), lambda _: part.measure.reads == "members")
    for source in sources:
        await merger.read(reader.fetch, _columns(part, source), source, part.rows_of)
        check_size(len(merger.groups))

    def cells() -> list[Cell]:
        found = [cell for group in merger.groups.values() for cell in _cells(part, group, width)]
        if not part.member:
            return found
        totals = Counter((cell.time, (*cell.group[:-1], _binned(cell.value, width))) for cell in found)
        return [Cell(time, group, members) for (time, group), members in totals.items()]

    return await asyncio.to_thread(cells)


def _columns(part: Slice, source: Source) -> str:
    """The bucket, the dimensions, and the dimensions again in a form that is equal where SQL would group them."""
    bucket = part.group_terms(source.table)[0] if part.runs else "0"
    identities = [part.term(name) if name in CHUNKS else part.sql.identity(part.term(name)) for name in part.dimensions]
    return ", ".join([bucket, *map(part.term, part.dimensions), *identities])


def _cells(part: Slice, group: Group, width: float | None) -> Iterator[Cell]:
    time, names, merged = group.shown[0], group.shown[1 : 1 + len(part.dimensions)], group.merged
    if isinstance(merged, Members):
        yield Cell(time, names, merged.count())
    elif part.measure.function == "percentile":
        yield Cell(time, names, merged.sketch.quantiles([part.measure.fraction])[0])
    else:
        sketch, weights = merged.sketch, defaultdict[float, float](int)
        for bucket, weight in sketch.buckets.items():
            weights[_binned(min(max(bucket_value(bucket), sketch.min), sketch.max), width)] += weight
        yield from (Cell(time, (*names, value), weight) for value, weight in weights.items())


def _binned(value: float, width: float | None) -> float:
    return math.floor(value / width + 1e-9) * width if width else value
