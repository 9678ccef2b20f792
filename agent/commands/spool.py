import argparse

from spystats.agent.commands import add_config_option
from spystats.agent.commands._config import load_part
from spystats.delivery.inspection import open_backlog
from spystats.sdk import SpystatsError
from spystats.sdk.settings import suggestion


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--reassign", nargs=2, metavar=("OLD", "NEW"), help="give a removed sink's backlog to another")
    action.add_argument("--discard", metavar="OLD", help="delete a removed sink's backlog for good")


def run(arguments: argparse.Namespace) -> int:
    config = load_part(arguments.config, "sinks")
    configured = [spec.name for spec in config.sinks]
    old, new = arguments.reassign or (arguments.discard, None)
    with open_backlog(config.agent.state_dir, to_change=old is not None) as backlog:
        if old is not None:
            removed = backlog.by_sink().keys() - configured
            if old not in removed:
                raise SpystatsError(f'"{old}" is not a removed sink with a backlog{suggestion(old, removed)}')
            if new is None:
                for number in backlog.batches_of(old):
                    backlog.finish(old, number, stored=False)
            elif new in configured:
                backlog.reassign(old, new)
            else:
                raise SpystatsError(f'no sink is called "{new}"{suggestion(new, configured)}')
        backlogs = backlog.by_sink()
    for name, left in backlogs.items():
        note = "" if name in configured else " (not configured)"
        print(
            f"{name}{note}: {left.rows:,} rows waiting in {left.batches:,} batches, {left.set_aside_rows:,} set aside"
        )
    if not backlogs:
        print("Nothing is waiting.")
    return 0
