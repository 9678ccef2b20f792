"""The tables behind rollups and retention. Their times are Unix seconds.

Raw rows and the archive are the truth; everything else here can be rebuilt from them.
"""

from spystats.db.dialect import MYSQL, Dialect
from spystats.db.tables import SERIES_COLUMNS, Table

_TYPES = {**SERIES_COLUMNS, "string_value": "TEXT"}
_KEY_AND_TIME = {"stat_key": _TYPES["stat_key"], "unix_time": "INT NOT NULL"}
_NUMBERS = {
    "row_count": "BIGINT NOT NULL",
    "value_count": "BIGINT NOT NULL",
    "value_sum": "DOUBLE",
    "value_min": "DOUBLE",
    "value_max": "DOUBLE",
}
# The latest row's time, id and value as one text, so that MAX() merges it.
_LATEST = {"latest": "VARCHAR(64)"}
_SKETCH = {"sketch": "MEDIUMBLOB NOT NULL"}

_BY_LABEL = {name: _TYPES[name] for name in ("server", "world", "string_value")}
_BY_UUID = {"uuid": _TYPES["uuid"]}


def _rollup(name: str, columns: dict[str, str]) -> Table:
    # `n` only tells a period's rows apart; the primary key keeps a key's range together on disk.
    columns = {**_KEY_AND_TIME, "n": "BIGINT NOT NULL", **columns}
    return Table(name, columns, "stat_key, unix_time, n", {f"idx_{name}_time": "unix_time"}, like_stats=True)


def _archive(name: str, columns: dict[str, str]) -> Table:
    # A row stands for raw rows from `unix_time` to `last_time`, which are in the same hour.
    columns = {**_KEY_AND_TIME, "last_time": "INT NOT NULL", **_BY_LABEL, **_BY_UUID, **columns}
    indexes = {f"idx_{name}_key_time": "stat_key, unix_time", f"idx_{name}_time": "unix_time"}
    return Table(name, columns, indexes=indexes, like_stats=True)


HOURLY_LABELS = _rollup("spy_hourly_labels", _BY_LABEL | _NUMBERS | _LATEST)
DAILY_LABELS = _rollup("spy_daily_labels", _BY_LABEL | _NUMBERS | _LATEST)
HOURLY_UUIDS = _rollup("spy_hourly_uuids", _BY_UUID | _NUMBERS)
DAILY_UUIDS = _rollup("spy_daily_uuids", _BY_UUID | _NUMBERS)
HOURLY_SKETCHES = _rollup("spy_hourly_sketches", _BY_LABEL | _SKETCH)
DAILY_SKETCHES = _rollup("spy_daily_sketches", _BY_LABEL | _SKETCH)
ROLLUPS = [HOURLY_LABELS, DAILY_LABELS, HOURLY_UUIDS, DAILY_UUIDS, HOURLY_SKETCHES, DAILY_SKETCHES]

DAILY_CHUNKS = _rollup(
    "spy_daily_chunks", {name: _TYPES[name] for name in ("server", "world", "chunk_x", "chunk_z")} | _NUMBERS
)
"""Only of days that are over, and of rows with a `chunk_x`. Hours would be hardly fewer than the raw rows."""

ARCHIVE = _archive("spy_archive", _NUMBERS | _LATEST)
ARCHIVE_SKETCHES = _archive("spy_archive_sketches", _SKETCH)

MARKS = Table(
    "spy_marks",
    {"unix_time": "INT NOT NULL", "mark_id": "CHAR(32) NOT NULL", "stat_keys": "TEXT"},
    primary_key="unix_time, mark_id",
)

UPKEEP = Table(
    "spy_upkeep",
    {
        "id": "INT NOT NULL",
        "turn": "BIGINT NOT NULL DEFAULT 0",
        "horizon": "BIGINT NOT NULL DEFAULT 0",
        "seen_id": "BIGINT NOT NULL DEFAULT 0",
        "busy_until": "BIGINT NOT NULL DEFAULT 0",
    },
    primary_key="id",
)

TABLES = [*ROLLUPS, ARCHIVE, ARCHIVE_SKETCHES, MARKS, UPKEEP]


def views(dialect: Dialect) -> dict[str, str]:
    """The statement that creates each view: the rollups as SQL users see them."""
    time = "FROM_UNIXTIME({})" if dialect is MYSQL else "datetime({}, 'unixepoch')"
    selects = {
        f"spy_{span}_by_{name}": f"SELECT {time.format('unix_time')} AS stat_time, stat_key,"
        f" {', '.join([*dimensions, *_NUMBERS])} FROM spy_{span}_{name}s"
        for span in ("hourly", "daily")
        for name, dimensions in (("label", _BY_LABEL), ("uuid", _BY_UUID))
    }
    selects["spy_rollup_status"] = (
        f"SELECT {time.format('horizon')} AS rolled_up_until,"
        " (SELECT COUNT(DISTINCT unix_time) FROM spy_marks WHERE unix_time < horizon) AS stale_hours FROM spy_upkeep"
    )
    head = "CREATE SQL SECURITY INVOKER VIEW" if dialect is MYSQL else "CREATE VIEW IF NOT EXISTS"
    return {name: f"{head} {name} AS {select}" for name, select in selects.items()}
