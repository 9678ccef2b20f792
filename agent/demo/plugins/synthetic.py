import time
from random import Random

from spystats.agent.demo.traffic import SOURCES
from spystats.sdk import Recorder, Sampler


class Synthetic(Sampler):
    """Carries on, live, the made-up source that it is named after."""

    async def sample(self, out: Recorder) -> None:
        SOURCES[self.name](out, time.time(), self.interval, Random())
