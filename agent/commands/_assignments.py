"""A plugin's table, given on the command line as KEY=VALUE."""

from collections.abc import Sequence
from typing import Any

import tomli

from spystats.sdk import ConfigError
from spystats.sdk.conversion import FromCommandLine


def table_of(assignments: Sequence[str]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for assignment in assignments:
        key, is_assignment, text = assignment.partition("=")
        if not is_assignment:
            raise ConfigError(f'expected KEY=VALUE, got "{assignment}"')
        *outer, last = key.split(".")
        inner = table
        for name in outer:
            if not isinstance(inner := inner.setdefault(name, {}), dict):
                raise ConfigError(f'"{name}" is given both as a value and as a table')
        inner[last] = _value(text)
    return table


def _value(text: str) -> object:
    """Arrays, tables and quoted text are TOML. The rest, such as `[::1]:80`, is read as its field's type."""
    try:
        return tomli.loads(f"value = {text}")["value"] if text[:1] in "[{\"'" else FromCommandLine(text)
    except tomli.TOMLDecodeError:
        return FromCommandLine(text)
