"""The `spystats` command. Only the chosen command's module is imported, so `--help` is instant."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

COMMANDS = {
    "run": "run the agent",
    "check": "check a config file",
    "status": "show a running agent's collectors, sinks and counts",
    "test": "run one collector and print its rows, storing nothing",
    "plugins": "list the collectors and sinks, or show one's settings",
    "new": "write a working plugin and its test",
    "query": "slice a key's numbers",
    "keys": "list the stored keys",
    "sql": "run SQL on the database",
    "migrate": "create or upgrade the tables",
    "rollup": "bring the rollups up to date",
    "refused": "list, replay or discard the rows that a sink refused",
    "spool": "show the backlog, or reassign or discard a removed sink's",
    "demo": "run a throwaway agent with synthetic data",
}
"""Each has a module in `commands` with `add_arguments(parser)` and `run(arguments) -> int`."""


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = build_parser(argv[:1])
    if argv and argv[0].partition("=")[0] in ("-c", "--config", "--db"):
        parser.error("options go after the command, as in `spystats run -c config.toml`")
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:  # argparse would show the list of commands, and not this one's options
        getattr(arguments, "parser", parser).error(f"unrecognized arguments: {' '.join(unknown)}")
    if arguments.version:
        from importlib.metadata import version

        print(f"spystats {version('spystats')}")
        return 0
    if arguments.command is None:
        parser.print_help()
        return 2
    return _run(arguments)


def build_parser(commands_in_full: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="spystats", description="A metrics sidecar that keeps your numbers in MySQL.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        if name in commands_in_full:
            module = import_module(f"spystats.agent.commands.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run, parser=command)
    return parser


def _run(arguments: argparse.Namespace) -> int:
    from spystats.sdk import SpystatsError

    try:
        code: int = arguments.run(arguments)
        sys.stdout.flush()
    except SpystatsError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `spystats keys | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return code
