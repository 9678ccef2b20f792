"""What the commands for plugin authors share."""

import sys
from pathlib import Path
from typing import Any, NamedTuple

from spystats.agent.commands._config import read_part
from spystats.agent.config import Config, parse_config
from spystats.agent.tracebacks import from_the_plugin
from spystats.sdk import SpystatsError
from spystats.sdk.errors import explain, trace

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
    config, tables = read_part(path)
    collectors = tables.get("collectors", [])
    if not isinstance(collectors, list) or not all(isinstance(table, dict) for table in collectors):
        read_part(path, "collectors")  # this says what is wrong with them
    return Surroundings(config, path.absolute().parent, collectors)


def after_traceback(error: Exception, where: str = "") -> SpystatsError:
    """Prints a plugin's traceback, and gives the error to end the command with."""
    if traceback := trace(from_the_plugin(error)).get("traceback"):
        print(traceback, file=sys.stderr)
    return SpystatsError(where + explain(error))
