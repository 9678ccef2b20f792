"""The short form of `python -m benchmarks.faults`."""

import pytest

from support.chaos import FAULTS, Chaos, shuffled_faults


@pytest.mark.timeout(400)
def test_sums_equal_what_was_acknowledged_through_every_fault(tmp_path, own_server):
    faults = [*shuffled_faults(len(FAULTS), seed=7), "kill_agent", "kill_agent"]
    acknowledged, stored = Chaos(tmp_path, own_server, seed=7).run(faults)
    assert len(acknowledged) == 12
    assert stored == acknowledged


def test_without_receipts_a_lost_commit_reply_counts_twice(tmp_path, mysql_server):
    acknowledged, stored = Chaos(tmp_path, mysql_server, seed=7, receipts=False).run(["swallow_commit_reply"])
    assert sum(stored.values()) > sum(acknowledged.values())
