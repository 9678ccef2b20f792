"""Runs the benchmarks in turn, and ends with one table of every path against its targets.

Each also runs alone, with options, as `python -m benchmarks.NAME`.
"""

import argparse
import os
import subprocess
import sys
import tempfile

from benchmarks.targets import SCORES_FILE, print_scores

NAMES = (
    *("statsd", "delivery", "http_events", "footprint", "stalls", "bounds"),
    *("client", "collectors", "samplers", "query", "dashboard"),
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {', '.join(NAMES)}")
with tempfile.NamedTemporaryFile("r") as scores:
    environment = {**os.environ, SCORES_FILE: scores.name}
    failed = [
        name
        for name in parser.parse_args().names or NAMES
        if subprocess.run([sys.executable, "-u", "-m", f"benchmarks.{name}"], env=environment).returncode
    ]
    print_scores(scores)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
