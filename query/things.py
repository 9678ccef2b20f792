"""Reading tracked things and distributions. Each read is plain data, so it can be sent to an agent."""

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from spystats.query.description import Filter, Query, Value
from spystats.sdk.operations import THING_TAG

if TYPE_CHECKING:
    from spystats.db import Database

Aliases = Mapping[str, Sequence[str]]
Tags = dict[str, list[str] | None]
"""Each tag that a thing must have, with the values that will do; None for any."""


class _Read(msgspec.Struct, forbid_unknown_fields=True, tag_field="read"):
    @property
    def keys(self) -> tuple[str, ...]:
        """The keys whose rows the answer depends on."""
        return ()

    async def answer(self, database: "Database", aliases: Aliases) -> Any:
        raise NotImplementedError


class ReadRows(_Read, tag="rows"):
    """A query's rows; with `tags`, only from the things of that kind which have them now."""

    query: Query
    kind: str = ""
    tags: Tags = {}

    @property
    def keys(self) -> tuple[str, ...]:
        return self.query.keys

    async def answer(self, database: "Database", aliases: Aliases) -> list[dict[str, Value]]:
        from spystats.query.engine import run_query

        query = self.query
        if self.tags:
            # No thing's id is empty, so the first value only keeps the list from being so.
            ids = ("", *await _tagged(database, self.kind, self.tags))
            query = msgspec.structs.replace(query, where=(*query.where, Filter(THING_TAG, ids)))
        return (await run_query(database, query, aliases=aliases)).rows


class ReadValues(_Read, tag="values"):
    """A single value by id: of one thing, or of all that have the tags."""

    kind: str
    name: str
    thing: str | None = None
    tags: Tags = {}

    async def answer(self, database: "Database", aliases: Aliases) -> dict[str, float]:
        select = "SELECT thing, value FROM spy_thing_values WHERE kind = %s AND name = %s"
        if self.thing is not None:
            return dict(await database.fetch(f"{select} AND thing = %s", [self.kind, self.name, self.thing]))
        if not self.tags:
            return dict(await database.fetch(select, [self.kind, self.name]))
        ids = await _tagged(database, self.kind, self.tags)
        async with database.session() as session:
            return dict(
                await session.fetch_in(session.dialect.render(f"{select} AND thing", [self.kind, self.name]), ids)
            )


class ReadTags(_Read, tag="tags"):
    kind: str
    thing: str

    async def answer(self, database: "Database", aliases: Aliases) -> dict[str, str]:
        select = "SELECT name, value FROM spy_thing_tags WHERE kind = %s AND thing = %s ORDER BY name"
        return dict(await database.fetch(select, [self.kind, self.thing]))


class ReadIds(_Read, tag="ids"):
    """The things that have the tags; without any, all that have a value, a tag or a row."""

    kind: str
    tags: Tags = {}

    @property
    def keys(self) -> tuple[str, ...]:
        return () if self.tags else (f"{self.kind}.*",)

    async def answer(self, database: "Database", aliases: Aliases) -> list[str]:
        if self.tags:
            return await _tagged(database, self.kind, self.tags)
        select = "SELECT thing FROM spy_thing_{} WHERE kind = %s"
        found = await database.fetch(f"{select.format('values')} UNION {select.format('tags')}", [self.kind] * 2)
        ids = {thing for (thing,) in found}
        for kind in ("count", "gauge", "observe"):
            query = Query(self.keys, by=(THING_TAG,), agg="count", kind=kind, missing_ok=True)
            ids.update(row[THING_TAG] for row in await ReadRows(query).answer(database, aliases))
        return sorted(ids - {None})


class ReadDistribution(_Read, tag="distribution"):
    """Pairs of a count and how many members have it; or, with `member`, only that member's."""

    name: str
    member: str | None = None

    async def answer(self, database: "Database", aliases: Aliases) -> list[tuple[float, int]]:
        parameters: list[object] = [self.name, int(time.time())]
        rows = await database.fetch(
            "SELECT value, COUNT(*) FROM spy_distribution_members JOIN spy_distributions USING (distribution)"
            " WHERE distribution = %s AND (expires IS NULL OR expires > %s)"
            f"{'' if self.member is None else ' AND name = %s'} GROUP BY value ORDER BY value",
            parameters if self.member is None else [*parameters, self.member],
        )
        return [(value, members) for value, members in rows]


class CatchUp(_Read, tag="catch_up"):
    """Reads nothing. It has an agent deliver what it holds, before another agent is asked."""

    patterns: tuple[str, ...]

    @property
    def keys(self) -> tuple[str, ...]:
        return self.patterns

    async def answer(self, database: "Database", aliases: Aliases) -> None:
        return None


Read = ReadRows | ReadValues | ReadTags | ReadIds | ReadDistribution | CatchUp


async def _tagged(database: "Database", kind: str, tags: Mapping[str, list[str] | None]) -> list[str]:
    found = []
    async with database.snapshot() as session:
        for name, values in tags.items():
            select = session.dialect.render(
                "SELECT thing FROM spy_thing_tags WHERE kind = %s AND name = %s", [kind, name]
            )
            rows = await (session.fetch(select) if values is None else session.fetch_in(f"{select} AND value", values))
            found.append({thing for (thing,) in rows})
    return sorted(set.intersection(*found))
