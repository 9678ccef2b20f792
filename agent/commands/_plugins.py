"""What the commands for plugin authors need of a config file. Its other tables may be at fault, or lack secrets."""

from pathlib import Path
from typing import Any, NamedTuple

from spystats.agent.config import Config, parse_config
from spystats.agent.config_file import read_tables
from spystats.sdk import ConfigError

DEFAULT_FOLDER = "plugins"


class Surroundings(NamedTuple):
    config: Config
    """With no collectors."""
    folder: Path
    collectors: list[dict[str, Any]]
    """Their tables, as written."""


def surroundings(path: Path | None) -> Surroundings:
    """Without a file, plugins are looked for where `spystats new` puts them."""
    if path is None:
        return Surroundings(parse_config({"agent": {"plugin_dirs": [DEFAULT_FOLDER]}}, Path.cwd(), ""), Path.cwd(), [])
    folder = path.absolute().parent
    try:
        tables = read_tables(path)
        needed: dict[str, Any] = {name: tables[name] for name in ("agent", "dimensions") if name in tables}
        collectors = tables.get("collectors", [])
        if not isinstance(collectors, list) or not all(isinstance(table, dict) for table in collectors):
            needed["collectors"] = collectors  # parsing says what is wrong with them
        return Surroundings(parse_config(needed, folder, str(path)), folder, collectors)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
