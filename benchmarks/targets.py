"""What each path must reach and aims for, and the one table that holds the measurements against that."""

import json
import os
import statistics
from typing import NamedTuple

from benchmarks.report import print_heading, print_row, spread

SCORES_FILE = "SPYSTATS_SCORES"


class Target(NamedTuple):
    """`must` and `goal` are upper bounds, unless `at_least`."""

    beside: str = ""
    must: float | None = None
    goal: float | None = None
    form: str = "{:.2f}×"
    at_least: bool = False

    def verdict(self, value):
        def meets(bound):
            return value >= bound if self.at_least else value <= bound

        if self.must is not None and not meets(self.must):
            return "**must missed**"
        if self.goal is not None and meets(self.goal):
            return "goal met"
        return "must met" if self.must is not None else "goal missed"


def score(path, target, values, peers=None):
    """Note one path's runs for the table, as ratios if the peer's runs are given."""
    if peers is not None:
        values = [ours / theirs for ours, theirs in zip(values, peers, strict=True)]
    if SCORES_FILE in os.environ:
        with open(os.environ[SCORES_FILE], "a") as file:
            print(json.dumps([path, target, values]), file=file)


def print_scores(lines):
    print_heading("Every path against its targets", "Path", "Beside", "Measured", "Must", "Goal", "")
    for path, fields, values in map(json.loads, lines):
        target = Target(*fields)
        bounds = (
            "" if bound is None else f"{'≥' if target.at_least else '≤'} {target.form.format(bound)}"
            for bound in (target.must, target.goal)
        )
        print_row(path, target.beside, spread(values, target.form), *bounds, target.verdict(statistics.median(values)))
