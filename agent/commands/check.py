import argparse
import asyncio
import sys
from typing import Any

from spystats.agent.commands import add_config_option
from spystats.agent.commands._plugins import after_traceback
from spystats.agent.config import load_config
from spystats.agent.guarded_sink import guarded
from spystats.agent.specs import Spec
from spystats.sdk import Sink, SpystatsError
from spystats.sdk.errors import explain
from spystats.sdk.lifecycle import opened


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    parser.add_argument("--connect", action="store_true", help="also open each sink, which creates missing tables")


def run(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    specs: list[Spec[Any]] = [*config.collectors, *config.sinks]
    for spec in specs:
        if spec.failure is not None:
            raise after_traceback(spec.failure, f"{config.source}: {spec.where}: ")
    if arguments.connect:
        for sink in config.sinks:
            asyncio.run(_open(guarded(sink)))
    collectors, sinks = (", ".join(spec.name for spec in some) for some in (config.collectors, config.sinks))
    print(f"{config.source} is valid. Collectors: {collectors or 'none'}. Sinks: {sinks}.")
    return 0


async def _open(sink: Sink) -> None:
    limit = asyncio.timeout(sink.write_timeout)
    try:
        async with limit, opened(sink):
            pass
    except Exception as error:
        reason = f"it took longer than write_timeout, {sink.write_timeout}" if limit.expired() else explain(error)
        raise SpystatsError(f'the sink "{sink.name}" does not open: {reason}') from None
    print(f'The sink "{sink.name}" opens' + (f": {sink.destination}" if sink.destination else "."), file=sys.stderr)
