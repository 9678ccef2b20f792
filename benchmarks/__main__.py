"""Runs every benchmark in turn and prints its tables. Each also runs alone, as `python -m benchmarks.NAME`."""

import subprocess
import sys

NAMES = (
    *("statsd", "delivery", "http_events", "footprint", "stalls", "bounds"),
    *("client", "query", "collectors", "samplers", "dashboard"),
)

failed = [name for name in NAMES if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode]
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
