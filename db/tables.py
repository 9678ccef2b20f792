"""Table definitions, written once for both dialects."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from spystats.db.dialect import MYSQL, Dialect

COLLATION = "utf8mb4_bin"

SERIES_COLUMNS = {
    "stat_time": "TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP",
    "stat_key": "VARCHAR(64) NOT NULL",
    "server": "VARCHAR(64)",
    "world": "VARCHAR(100)",
    "chunk_x": "INT",
    "chunk_z": "INT",
    "uuid": "VARCHAR(36)",
}


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    columns: Mapping[str, str]
    """MySQL's types, which SQLite also takes."""
    primary_key: str | None = None
    """Without one, the table gets a generated `id` as its first column."""
    indexes: Mapping[str, str] = field(default_factory=dict)
    like_stats: bool = False
    """It takes the collation of an adopted `spy_stats`, so that both group alike."""

    def create(self, dialect: Dialect, collation: str = COLLATION) -> list[str]:
        """Statements that can be run again, also by two agents at once."""
        parts = [f"{name} {kind}" for name, kind in self.columns.items()]
        if self.primary_key:
            parts.append(f"PRIMARY KEY ({self.primary_key})")
        else:
            parts.insert(0, f"id {'BIGINT NOT NULL AUTO_INCREMENT' if dialect is MYSQL else 'INTEGER'} PRIMARY KEY")
        head = f"CREATE TABLE IF NOT EXISTS {self.name}"
        if dialect is MYSQL:
            parts += [f"INDEX {name} ({columns})" for name, columns in self.indexes.items()]
            charset = collation.partition("_")[0]
            return [f"{head} ({', '.join(parts)}) ENGINE=InnoDB DEFAULT CHARSET={charset} COLLATE={collation}"]
        return [
            f"{head} ({', '.join(parts)}){' WITHOUT ROWID' if self.primary_key else ''}",
            *(f"CREATE INDEX IF NOT EXISTS {name} ON {self.name} ({on})" for name, on in self.indexes.items()),
        ]


STATS = Table(
    "spy_stats",
    {**SERIES_COLUMNS, "numeric_value": "DOUBLE", "string_value": "TEXT"},
    indexes={
        "idx_spy_stats_time_key": "stat_time, stat_key",
        "idx_spy_ext_key": "server, world, chunk_x, chunk_z, uuid",
        "idx_spy_stats_key_time": "stat_key, stat_time",
    },
)

SKETCHES = Table(
    "spy_sketches",
    {**SERIES_COLUMNS, "string_value": "TEXT", "sketch": "MEDIUMBLOB NOT NULL"},
    indexes={"idx_spy_sketches_key_time": "stat_key, stat_time", "idx_spy_sketches_time": "stat_time"},
    like_stats=True,
)

KEYS = Table(
    "spy_keys",
    {
        "stat_key": "VARCHAR(64) NOT NULL",
        "name": "TEXT NOT NULL",
        "kind": "VARCHAR(16) NOT NULL",
        "unit": "VARCHAR(32)",
        "description": "TEXT",
    },
    primary_key="stat_key",
)

RECEIPTS = Table(
    "spy_receipts",
    {"batch_id": "CHAR(32) NOT NULL", "stored_at": "DATETIME NOT NULL"},
    primary_key="batch_id",
)

SCHEMA = Table("spy_schema", {"version": "INT NOT NULL", "applied_at": "DATETIME NOT NULL"}, primary_key="version")
