import argparse
import asyncio
import sys
from typing import Any

from spystats.agent.commands import add_config_option
from spystats.agent.config import load_config
from spystats.agent.specs import Spec
from spystats.sdk import Sink, SpystatsError
from spystats.sdk.errors import explain, trace
from spystats.sdk.lifecycle import opened


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    parser.add_argument("--connect", action="store_true", help="also open each sink, which creates missing tables")


def run(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    specs: list[Spec[Any]] = [*config.collectors, *config.sinks]
    for spec in specs:
        if spec.failure is not None:
            print(trace(spec.failure).get("traceback", ""), file=sys.stderr)
            raise SpystatsError(f"{spec.where}: {explain(spec.failure)}")
    if arguments.connect:
        for sink in config.sinks:
            asyncio.run(_open(sink.require()))
    collectors = ", ".join(spec.name for spec in config.collectors) or "none"
    print(
        f"{config.source} is valid. Collectors: {collectors}. Sinks: {', '.join(spec.name for spec in config.sinks)}."
    )
    return 0


async def _open(sink: Sink) -> None:
    try:
        async with asyncio.timeout(sink.write_timeout), opened(sink):
            pass
    except Exception as error:
        raise SpystatsError(f'the sink "{sink.name}" does not open: {explain(error)}') from None
