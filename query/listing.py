"""Listing the keys, with how busy each is and what it can be sliced by."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

import msgspec

from spystats.db import Database
from spystats.db.expressions import COLUMNS, TAG, is_tag
from spystats.db.rollup_tables import ARCHIVE
from spystats.db.tables import STATS
from spystats.query.calendar import DAY
from spystats.query.description import KeyInfo
from spystats.query.keys import catalogue, is_glob, last_days, matcher, others, per_key, resolve, stored_as
from spystats.query.plan import floor_to
from spystats.query.reader import TIMEOUT, Reader, reading
from spystats.query.sources import partial
from spystats.sdk.series import DIMENSIONS

_SAMPLED_ROWS = 2_000
_MOST_NAMED = 500


async def list_keys(
    database: Database,
    search: str = "",
    *,
    key: str | None = None,
    order: Literal["name", "busiest"] = "name",
    limit: int | None = None,
    timeout: float = TIMEOUT,
) -> list[KeyInfo]:
    """Our keys and other writers'. `search` is a glob, or text in a name or description.

    With `key`, only that one, with its dimensions and tags.
    """
    async with reading(database, timeout) as reader:
        if key is not None:
            keys = (await resolve(reader, [key]))[:1]
            await _add_dimensions(reader, keys[0])
            return await _with_activity(reader, keys)
        # A figure for every key is what takes the time, so each is fetched for all only if the choice needs it.
        ours = await catalogue(reader)
        recent = await _recent_rows(reader) if order == "busiest" else None

        def chosen(stored: Iterable[str]) -> list[KeyInfo]:
            keys = _matching(ours + others(ours, stored), search.casefold())
            return sorted(keys, key=lambda key: (-recent[stored_as(key)[0]] if recent else 0, key.key))[:limit]

        if recent and limit and len(keys := chosen(recent)) == limit and recent[stored_as(keys[-1])[0]]:
            return await _with_activity(reader, keys, recent)
        last = await last_days(reader)
        return await _with_activity(reader, chosen(last), recent, last)


def _matching(keys: list[KeyInfo], search: str) -> list[KeyInfo]:
    if is_glob(search):
        fits = matcher([search])
        return [key for key in keys if fits(key.key.casefold())]
    return [key for key in keys if search in f"{key.key}\n{key.description or ''}".casefold()] if search else keys


async def _recent_rows(reader: Reader, only: Sequence[str] | None = None) -> Counter[str]:
    since = floor_to(min(reader.extent[1] - 1, time.time()), DAY) - DAY
    recent: Counter[str] = Counter()
    for name, rows in await per_key(reader, since, lambda one: partial(reader.sql, one.table, "row_count"), only):
        recent[name] += int(rows)
    return recent


async def _with_activity(
    reader: Reader, keys: list[KeyInfo], recent: Counter[str] | None = None, last: Mapping[str, int] | None = None
) -> list[KeyInfo]:
    if not keys:
        return keys
    stored = [stored_as(key)[0] for key in keys]
    only = stored if len(stored) <= _MOST_NAMED else None
    recent = await _recent_rows(reader, only) if recent is None else recent
    last = await last_days(reader, only) if last is None else last
    for key, name in zip(keys, stored, strict=True):
        key.recent_rows = recent[name]
        key.last_day = datetime.fromtimestamp(last[name], UTC).date() if name in last else None
    return keys


async def _add_dimensions(reader: Reader, key: KeyInfo) -> None:
    used: set[str] = set()
    tags: set[str] = set()
    mine = reader.sql.among("stat_key", stored_as(key)[:1])
    for table, order in [(STATS, "stat_time"), *([(ARCHIVE, "unix_time")] if reader.archived_until else [])]:
        columns = [name for name in COLUMNS if name in table.columns]
        latest = f"SELECT {', '.join(columns)} FROM {table.name} WHERE {mine} ORDER BY {order} DESC"
        for *values, string in await reader.fetch(f"{latest} LIMIT {_SAMPLED_ROWS}"):
            used.update(name for name, value in zip(columns, values, strict=False) if value is not None)
            if string is not None:
                tags.update(_tag_names(string))
    key.dimensions = [name for name in DIMENSIONS if name in used] + (["label"] if "label" in tags else [])
    clashes = ("time", "value", "total")
    key.tags = [
        name if is_tag(name) and name not in clashes and not name.startswith(TAG) else TAG + name
        for name in sorted(tags - {"label"})
    ]


def _tag_names(string_value: str) -> Iterable[str]:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(string_value, type=dict[str, msgspec.Raw])
    return ["label"]
