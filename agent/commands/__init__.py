"""One module for each command."""

import argparse
import os
from pathlib import Path


def add_config_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "-c",
        "--config",
        type=Path,
        metavar="FILE",
        default=os.environ.get("SPYSTATS_CONFIG") or None,
        help="the config file (default: $SPYSTATS_CONFIG, or else the built-in settings)",
    )
