"""Running built-in collectors on a bench, from plain test functions."""

import asyncio
import json
import re
from collections import Counter
from contextlib import AsyncExitStack
from fnmatch import fnmatchcase

from spystats.sdk import Listener
from spystats.sdk.testing import Bench
from support.programs import ROOT

PAGE = ROOT / "docs/collectors.md"


class Running:
    """A collector with an event loop of its own, which stands still between calls."""

    def __init__(self, collector, **bench):
        self.collector = collector
        self.bench = Bench(collector, **bench)
        self.intake = self.bench.out.intake
        self._runner = asyncio.Runner()
        self._listening = None
        if isinstance(collector, Listener):
            self._ready, self._stop = asyncio.Event(), asyncio.Event()
            self._listening = self._runner.get_loop().create_task(self._listen())
            self.wait_until(self._ready.is_set)

    def sample(self, **options):
        """One run's rows."""
        self.run(self.bench.sample())
        return self.rows(**options)

    def rows(self, allow_rejected=False):
        return self.bench.rows(allow_rejected=allow_rejected)

    def run(self, work):
        return self._runner.run(work)

    def wait_until(self, condition):
        async def wait():
            async with asyncio.timeout(60):
                while not condition():
                    if self._listening and self._listening.done():
                        ended, self._listening = self._listening, None
                        ended.result()
                    await asyncio.sleep(0.001)

        self.run(wait())

    def close(self):
        async def close():
            if self._listening:
                self._stop.set()
                await self._listening
            elif not isinstance(self.collector, Listener):
                await self.collector.close()

        if self._runner:
            try:
                self.run(close())
            finally:
                self._runner.close()
                self._runner = None

    async def _listen(self):
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.bench.listening())
            self._ready.set()
            await self._stop.wait()


def values(rows):
    """Sums by key, or by key and `string_value` where there is one."""
    sums = Counter()
    for row in rows:
        sums[(row.stat_key, row.string_value) if row.string_value else row.stat_key] += row.numeric_value
    return dict(sums)


def tags(**members):
    """As they are stored."""
    return json.dumps(members, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def section(type_):
    return PAGE.read_text().partition(f"\n## `{type_}`\n")[2].partition("\n## ")[0]


def undocumented(type_, keys):
    """The keys that the collector's section does not name. `a.{b,c}` there names two, and `<name>` any."""
    named = []
    for stem, choices in re.findall(r"`([\w.<>]+)(?:\{([\w,]+)\})?`", section(type_)):
        named += [re.sub(r"<\w+>", "*", stem + choice) for choice in choices.split(",")]
    return {key for key in keys if not any(fnmatchcase(key, glob) for glob in named if not glob.startswith("*"))}
