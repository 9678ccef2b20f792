import argparse

from spystats.agent.commands import add_config_option
from spystats.agent.config import load_config
from spystats.agent.process import run_agent


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)


def run(arguments: argparse.Namespace) -> int:
    return run_agent(lambda: load_config(arguments.config))
