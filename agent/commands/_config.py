"""The part of a config that a command needs. Its other tables may be at fault, or lack their secrets."""

from pathlib import Path
from typing import Any

from spystats.agent.config import Config, load_config, parse_config, with_environment
from spystats.agent.config_file import read_tables
from spystats.sdk import ConfigError

_OPTIONAL = ("http", "collectors", "sinks", "rollups", "retention")


def load_part(path: Path | None, *needed: str) -> Config:
    """`[agent]`, `[dimensions]` and the `needed` tables. The rest have their defaults."""
    return load_config(None) if path is None else read_part(path, *needed)[0]


def read_part(path: Path, *needed: str) -> tuple[Config, dict[str, Any]]:
    """Like `load_part`, and all the tables as written."""
    try:
        tables = read_tables(path)
        # An unknown table stays in, and so is an error: it may be a needed one, misspelt.
        whole = with_environment(tables)
        kept = {name: table for name, table in whole.items() if name in needed or name not in _OPTIONAL}
        return parse_config(kept, path.absolute().parent, str(path)), tables
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
