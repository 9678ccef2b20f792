"""The whole configuration, checked."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from spystats.agent.config_file import NO_FILE, ConfigFile, read_file, with_variables
from spystats.agent.discovery import Plugin, Registry
from spystats.agent.settings import AgentSettings, DimensionSettings, HttpSettings
from spystats.agent.specs import Spec
from spystats.db import Database, HasDatabase
from spystats.db.urls import sqlite_path
from spystats.query.settings import RetentionRule, RollupSettings
from spystats.sdk import Collector, ConfigError, Settings, Sink
from spystats.sdk.settings import FromEnvironment, suggestion

Table = TypeVar("Table", bound=Settings)

_SECTIONS = ("agent", "http", "dimensions", "collectors", "sinks", "rollups", "retention")

ENVIRONMENT = {
    "SPYSTATS_SERVER": ("agent", "server"),
    "SPYSTATS_WINDOW": ("agent", "window"),
    "SPYSTATS_STATE_DIR": ("agent", "state_dir"),
    "SPYSTATS_LOG_LEVEL": ("agent", "log_level"),
    "SPYSTATS_LISTEN": ("http", "listen"),
    "SPYSTATS_TOKEN": ("http", "token"),
    "SPYSTATS_TOKEN_FILE": ("http", "token_file"),
    "SPYSTATS_DB_URL": ("sink", "url"),
    "SPYSTATS_DB_URL_FILE": ("sink", "url_file"),
    "SPYSTATS_DB_PASSWORD": ("sink", "password"),
    "SPYSTATS_DB_PASSWORD_FILE": ("sink", "password_file"),
}
"""They give what the file leaves out. With no file, `SPYSTATS_STATSD` is the StatsD address."""


@dataclass(frozen=True)
class Config:
    source: str
    agent: AgentSettings
    http: HttpSettings
    dimensions: DimensionSettings
    collectors: list[Spec[Collector]]
    sinks: list[Spec[Sink]]
    rollups: RollupSettings
    retention: list[RetentionRule]
    file: ConfigFile = NO_FILE

    def first_sql_sink(self) -> tuple[str, Database]:
        """The name and pool of the sink that queries read."""
        for spec in self.sinks:
            if isinstance(spec.plugin, HasDatabase):
                return spec.name, spec.plugin.database
        raise ConfigError(f"{self.source} has no mysql or sqlite sink to read")


def load_config(path: Path | None) -> Config:
    """Without a file: the system and statsd collectors and SQLite."""
    if path is None:
        statsd = os.environ.get("SPYSTATS_STATSD") or "localhost:8125"
        tables = {"collectors": [{"type": "system"}, {"type": "statsd", "udp": statsd, "tcp": statsd}]}
        given = ", ".join(variable for variable in (*ENVIRONMENT, "SPYSTATS_STATSD") if os.environ.get(variable))
        with _located("the built-in configuration" + (f" with {given}" if given else "")):
            return parse_config(with_environment(tables), Path.cwd(), "the built-in configuration")
    with _located(str(path)):
        file = read_file(path)
        return replace(parse_config(with_environment(file.tables), path.absolute().parent, str(path)), file=file)


def parse_config(tables: dict[str, Any], folder: Path, source: str) -> Config:
    for section in tables.keys() - _SECTIONS:
        raise ConfigError(f'unknown table "{section}"{suggestion(section, _SECTIONS)}')
    agent = _section(AgentSettings, tables, "agent", folder)
    http = _section(HttpSettings, tables, "http", folder)
    dimensions = _section(DimensionSettings, tables, "dimensions", folder)
    collectors = _plugins(Collector, "collectors", tables.get("collectors", []), folder, agent)
    sinks = _plugins(Sink, "sinks", tables.get("sinks") or [{"type": "sqlite"}], folder, agent)
    _refuse_shared_destinations(sinks)
    rollups = _section(RollupSettings, tables, "rollups", folder)
    retention = []
    for where, rule in _array_of_tables("retention", tables.get("retention", [])):
        with _located(where):
            retention.append(RetentionRule.from_table(with_variables(rule), folder))
    return Config(source, agent, http, dimensions, collectors, sinks, rollups, retention)


@contextmanager
def _located(where: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{where}: {error}") from None


def _section(settings: type[Table], tables: dict[str, Any], name: str, folder: Path) -> Table:
    table = tables.get(name, {})
    if not isinstance(table, dict):
        raise ConfigError(f"{name} must be one table, headed [{name}]")
    with _located(f"[{name}]"):
        return settings.from_table(with_variables(table), folder)


def _array_of_tables(section: str, tables: object) -> Iterator[tuple[str, dict[str, Any]]]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise ConfigError(f"each of {section} is a table headed [[{section}]], with double brackets")
    return ((f"[[{section}]] {number}", table) for number, table in enumerate(tables, 1))


def _plugins(
    contract: type[Plugin], section: str, tables: object, folder: Path, agent: AgentSettings
) -> list[Spec[Plugin]]:
    registry = Registry(contract, agent.plugin_dirs)
    specs: dict[str, Spec[Plugin]] = {}
    for where, written in _array_of_tables(section, tables):
        with _located(where):
            table = with_variables(written)
            type_ = table.pop("type", None)
            if not isinstance(type_, str):
                raise ConfigError(f'the key "type" is missing{suggestion("", registry.types)}')
            name = table.get("name", type_)
            if not isinstance(name, str) or not name or not name.isprintable():
                raise ConfigError('key "name": expected some text on one line')
            if name in specs:
                raise ConfigError(f'{specs[name].where} is already called "{name}"; give one of them a "name"')
            if (contract, type_) == (Sink, "sqlite"):
                table.setdefault("path", agent.state_dir / "stats.db")
            specs[name] = Spec(contract, str(type_), str(name), table, where, folder, agent.plugin_dirs)
            specs[name].build(registry)
    return list(specs.values())


def _refuse_shared_destinations(sinks: list[Spec[Sink]]) -> None:
    seen: dict[str, Spec[Sink]] = {}
    for spec in sinks:
        destination = spec.plugin and spec.plugin.destination
        if destination and (first := seen.setdefault(destination, spec)) is not spec:
            raise ConfigError(f"{first.where} and {spec.where} both write to {destination}")


def with_environment(written: dict[str, Any]) -> dict[str, Any]:
    """The variables give what the tables leave out."""
    given: dict[str, dict[str, Any]] = {"agent": {}, "http": {}, "sink": {}}
    for variable, (section, key) in ENVIRONMENT.items():
        if value := os.environ.get(variable):
            given[section][key] = FromEnvironment(value)
    tables, sink = dict(written), given.pop("sink")
    for section, values in given.items():
        if isinstance(table := tables.get(section, {}), dict):
            named = {key.removesuffix("_file") for key in table}
            tables[section] = table | {key: values[key] for key in values if key.removesuffix("_file") not in named}
    if sink.get("url", "").startswith("sqlite:") and not tables.get("sinks"):
        tables["sinks"] = [{"type": "sqlite", "path": sqlite_path(sink["url"], Path.cwd())}]
    elif sink and not tables.get("sinks"):
        tables["sinks"] = [{"type": "mysql", **sink}]
    return tables
