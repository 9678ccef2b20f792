"""The long fault run: the table's sums must equal what was acknowledged, exactly."""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from support.chaos import Chaos, shuffled_faults
from support.mysql_server import MysqlServer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=240)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--server", choices=["mariadb", "mysql"], default="mariadb")
    parser.add_argument("--without-receipts", action="store_true", help="the run should then fail")
    arguments = parser.parse_args()
    faults = shuffled_faults(arguments.faults, arguments.seed)
    print(f"Seed {arguments.seed}: {dict(Counter(faults))}", flush=True)
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, MysqlServer(arguments.server) as server:
        chaos = Chaos(Path(folder), server, arguments.seed, receipts=not arguments.without_receipts)
        acknowledged, stored = chaos.run(faults)
    for key, expected in acknowledged.items():
        print(f"{key:22} acknowledged {expected:>16,} stored {stored[key] or 0:>16,.0f}")
    events = sum(sender.events for sender in chaos.senders)
    verdict = "exact" if stored == acknowledged else "WRONG"
    print(f"{verdict}: {events:,} events through {len(faults)} faults in {time.monotonic() - started:.0f}s")
    return stored != acknowledged


if __name__ == "__main__":
    sys.exit(main())
