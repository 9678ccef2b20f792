import argparse
import os
import sys
import threading
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from spystats.agent.commands import add_config_option
from spystats.agent.commands._assignments import table_of
from spystats.agent.commands._output import print_rows
from spystats.agent.commands._plugins import Surroundings, after_traceback, surroundings
from spystats.agent.config_file import with_variables
from spystats.agent.discovery import Registry
from spystats.agent.logs import configure_logging
from spystats.agent.specs import Spec
from spystats.agent.trial import Trial
from spystats.sdk import Collector, ConfigError, Duration, Row, Sink

_ALWAYS_SHOWN = ("stat_time", "stat_key", "numeric_value", "kind")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TYPE_OR_FILE [KEY=VALUE ...] [options]"
    parser.add_argument("target", metavar="TYPE_OR_FILE", help="a type, a plugin's file, or a name in the config")
    settings = parser.add_argument(
        "settings", nargs="+", metavar="KEY=VALUE", help="such as folder=/tmp, parts=cpu,load or tags.env=test"
    )
    settings.required = False  # unlike nargs="*", this lets them follow an option
    add_config_option(parser)
    parser.add_argument(
        "--runs", type=int, metavar="N", help="how often to run a sampler (default: 1, or 2 for totals)"
    )
    parser.add_argument("--seconds", type=Duration, default=10, metavar="N", help="how long to listen (default: 10)")
    parser.add_argument("--format", choices=["table", "csv", "json"], default="table")


def run(arguments: argparse.Namespace) -> int:
    if arguments.runs is not None and arguments.runs < 1:
        raise ConfigError("--runs must be at least 1")
    configure_logging("info", "console")
    with redirect_stdout(sys.stderr):  # what the plugin prints is not a row
        around = surroundings(arguments.config)
        spec = _spec(arguments.target, table_of(arguments.settings or []), around)
        trial = Trial(spec.require(), spec.name, around.config)
        loop = trial.watchdog.new_loop()
        loop.run_until_complete(trial.run(runs=arguments.runs, seconds=arguments.seconds))
    code = _report(trial, arguments.format)
    if trial.runner.busy or sum(not thread.daemon for thread in threading.enumerate()) > 1:
        # Python would wait for what the plugin left running.
        sys.stdout.flush()
        os._exit(code)
    return code


def _spec(target: str, given: dict[str, Any], around: Surroundings) -> Spec[Collector]:
    places = around.config.agent.plugin_dirs
    if target.endswith(".py") or os.sep in target:
        places = [Path(target)]
        target = _type_in(Path(target), given.get("type"))
    where, table = _configured(target, around)
    registry = Registry(Collector, places)
    try:
        table = with_variables(table) | given
        type_ = str(table.pop("type", target))
        spec = Spec(Collector, type_, str(table.get("name", type_)), table, where, around.folder, places)
        spec.build(registry)
    except ConfigError as error:
        if target not in registry.types and target in Registry(Sink, places).types:
            raise _is_a_sink(target) from None
        hint = "; give it as KEY=VALUE" if str(error).endswith("is missing") else ""
        raise ConfigError(f"{where}: {error}{hint}") from None
    if spec.failure is not None:
        raise after_traceback(spec.failure)
    return spec


def _type_in(file: Path, chosen: object) -> str:
    if not file.is_file():
        raise ConfigError(f"{file} is not a file")
    registry = Registry(Collector, [file])
    try:
        types = registry.defined_in(file)
    except Exception as error:
        raise after_traceback(error) from None
    if chosen or len(types) == 1:
        return str(chosen or types[0])
    if types:
        raise ConfigError(f"{file} has several collectors; add one of {', '.join(f'type={name}' for name in types)}")
    if Registry(Sink, [file]).defined_in(file):
        raise _is_a_sink(str(file))
    raise ConfigError(f"{file} has no subclass of Sampler or Listener")


def _configured(target: str, around: Surroundings) -> tuple[str, dict[str, Any]]:
    """The config's table for the collector of this name, or else the only one of this type."""
    tables = {
        f"{around.config.source}: [[collectors]] {number}": table for number, table in enumerate(around.collectors, 1)
    }
    named = [where for where, table in tables.items() if table.get("name", table.get("type")) == target]
    found = named or [where for where, table in tables.items() if table.get("type") == target]
    if len(found) > 1:
        names = ", ".join(str(tables[where].get("name", target)) for where in found)
        raise ConfigError(f'{around.config.source} has several "{target}" collectors; name one of {names}')
    return (found[0], tables[found[0]]) if found else (target, {})


def _is_a_sink(target: str) -> ConfigError:
    return ConfigError(f"{target} is a sink, not a collector; `spystats check --connect -c FILE` opens the sinks")


def _report(trial: Trial, form: str) -> int:
    health, intake = trial.health, trial.health.intake
    if trial.rows or not health.error:
        _print(trial.rows, form)
        sys.stdout.flush()
    notes = [
        f"rejected: {reason}" + (f" ({count} times)" if count > 1 else "") for reason, count in trial.reasons.items()
    ]
    if intake.rejected > trial.reasons.total():
        notes.append(f"rejected: {intake.rejected} events in all")
    notes += [f"dropped: {count} ({cause})" for cause, count in intake.dropped.items()]
    if intake.filtered:
        notes.append(f"left out by a filter, such as `include` or `exclude`: {intake.filtered}")
    notes += filter(None, [health.traceback, health.error and f"error: {health.error}"])
    for note in notes:
        print(note, file=sys.stderr)
    return 1 if health.error or intake.rejected else 0


def _print(rows: list[Row], form: str) -> None:
    """A table leaves out the columns that are NULL throughout."""
    columns = [
        name
        for name in Row._fields
        if form != "table" or name in _ALWAYS_SHOWN or any(getattr(row, name) is not None for row in rows)
    ]
    stamp = "%Y-%m-%d %H:%M:%S" if form == "table" else "%Y-%m-%dT%H:%M:%SZ"
    ordered = sorted(rows, key=lambda row: (row.stat_key, row.string_value or "", row.stat_time))
    cells = [[row.stat_time.strftime(stamp), *(getattr(row, name) for name in columns[1:])] for row in ordered]
    print_rows(columns, cells, form)
