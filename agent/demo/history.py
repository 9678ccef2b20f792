"""The month before the demo started."""

from collections.abc import Iterator
from random import Random

from msgspec.structs import replace

from spystats.agent.demo.traffic import SOURCES
from spystats.sdk import Batch, Recorder
from spystats.sdk.batch import batches
from spystats.sdk.series import SeriesRules

_HOUR = 3600
# How far back each grain reaches. Older data is coarser, though never more so than the dashboard's own step.
_GRAINS = ((30 * 24 * _HOUR, _HOUR), (24 * _HOUR, 900), (6 * _HOUR, 300), (_HOUR, 60))


def history(server: str | None, now: float) -> Iterator[Batch]:
    out, random = Recorder(SeriesRules(server=server)), Random(1)
    starts = [int(now - reach) // _HOUR * _HOUR for reach, _ in _GRAINS]
    for start, end, (_, grain) in zip(starts, [*starts[1:], int(now)], _GRAINS, strict=True):
        for at in range(start, end, grain):
            for source in SOURCES.values():
                source(out, at, min(grain, end - at), random)
        changes = out.drain()
        assert changes is not None
        for batch in batches(changes.tallies):
            yield replace(batch, descriptions=changes.descriptions)
