import argparse
import sys

import msgspec

from spystats.agent.commands import add_config_option
from spystats.agent.commands._config import load_part
from spystats.delivery.inspection import open_backlog
from spystats.sdk import SpystatsError
from spystats.sdk.settings import suggestion


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The list is JSON Lines. It works whether or not the agent is running."
    add_config_option(parser)
    parser.add_argument("--sink", metavar="NAME", help="only this sink's rows")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--replay", action="store_true", help="offer them to the sink again")
    action.add_argument("--discard", action="store_true", help="delete them for good")


def run(arguments: argparse.Namespace) -> int:
    state_dir = load_part(arguments.config).agent.state_dir
    with open_backlog(state_dir, to_change=arguments.replay or arguments.discard) as backlog:
        sinks = {sink for sink, _, _ in backlog.set_aside()}
        if arguments.sink is not None and sinks and arguments.sink not in sinks:
            raise SpystatsError(
                f'no sink called "{arguments.sink}" has rows set aside{suggestion(arguments.sink, sinks)}'
            )
        rows = 0
        for sink, number, reason in backlog.set_aside(arguments.sink):
            batch = backlog.read(number)
            rows += batch.row_count
            if arguments.discard:
                backlog.finish(sink, number, stored=False)
            elif not arguments.replay:
                operations = [{"operation": operation} for operation in batch.operations]
                for refused in (*operations, *(row._asdict() for row in batch.rows())):
                    print(msgspec.json.encode({"sink": sink, "reason": reason, **refused}).decode())
        if arguments.replay:
            backlog.replay(arguments.sink)
    done = "queued again" if arguments.replay else "discarded" if arguments.discard else "set aside"
    print(f"Rows {done}: {rows}", file=sys.stderr)
    return 0
