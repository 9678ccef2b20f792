"""Prints docs/settings.md, from the fields of the config's own tables and of the built-in plugins."""

import sys
from collections.abc import Iterator
from typing import Any, get_args, get_type_hints

from spystats.agent.config import Config
from spystats.agent.discovery import Registry
from spystats.agent.reference import Setting, own_settings, role, settings_of, summary
from spystats.sdk import Collector, Settings, Sink

COMMAND = "python -m spystats.agent.reference_page > docs/settings.md"

_INTRODUCTION = f"""\
# Settings

Every key of the config file. `spystats plugins TYPE` shows the same for any plugin, your own included.
This page is made from the code: change the field there, then run `{COMMAND}`.

| Type | Written as |
|---|---|
| duration | `"90s"`, `"1h30m"` (`ms`, `s`, `m`, `h`, `d`, `w`), or a number of seconds |
| size | `"512MB"`, `"2GiB"`, or a number of bytes |
| path | Text. A relative path starts at the config file's folder, and `~` is the home folder |
| address | `"127.0.0.1:8125"`, `"[::1]:8125"`, or a port alone for loopback |
| regex | A Python regular expression, best in single quotes: `'\\d+'` |
| secret | Text that stays out of logs, errors and status |

Text may hold `${{VAR}}` or `${{VAR:-default}}`, and may then also stand for a number or a boolean.
`$${{VAR}}` is the text `${{VAR}}` itself. In place of any `key`, `key_file` names a file that holds the value.
"""


def page() -> str:
    return "\n".join([_INTRODUCTION, *_own_tables(), *_plugins(Collector, "collectors"), *_plugins(Sink, "sinks")])


def _own_tables() -> Iterator[str]:
    for name, hint in get_type_hints(Config).items():
        [kind] = get_args(hint) or [hint]
        if isinstance(kind, type) and issubclass(kind, Settings):
            yield _section(f"## `[{name}]`" if kind is hint else f"## `[[{name}]]`", summary(kind), settings_of(kind))


def _plugins(contract: type[Any], section: str) -> Iterator[str]:
    yield _section(f"## `[[{section}]]`", "`type` chooses one of those below. Each also takes:", settings_of(contract))
    registry = Registry(contract, [])
    for name, entry in sorted(registry.installed.items()):
        if entry.module.startswith("spystats."):
            plugin = registry.load(name)
            yield _section(f"### `{name}` {role(plugin)}", summary(plugin), own_settings(plugin))


def _section(heading: str, text: str, settings: list[Setting]) -> str:
    rows = ["| Key | Type | Default | Meaning |", "|---|---|---|---|"] if settings else []
    for name, type_, required, default, meaning in settings:
        cells = (f"`{name}`", type_, "required" if required else f"`{default}`" if default else "", meaning)
        rows.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n\n".join(filter(None, [heading, text, "\n".join(rows)])) + "\n"


if __name__ == "__main__":
    sys.stdout.buffer.write(page().encode())
