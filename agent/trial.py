"""One collector run by itself, as the agent would run it, with its rows handed back."""

import asyncio
import signal
from collections import Counter
from contextlib import closing, suppress

import structlog

from spystats.agent.config import Config
from spystats.agent.health import Health
from spystats.agent.runner import Runner, settle
from spystats.agent.watchdog import Watchdog
from spystats.sdk import Collector, Listener, Row
from spystats.sdk.kept import Kept
from spystats.sdk.plugins import sample_interval
from spystats.sdk.testing import Bench

log = structlog.get_logger()

_MOST_REASONS = 20


class Trial:
    def __init__(self, plugin: Collector, name: str, config: Config) -> None:
        self.rows: list[Row] = []
        self.reasons: Counter[str] = Counter()
        """The first few different reasons for rejections."""
        self.health = Health(name, name)
        self.health.settings = plugin
        self.runner = Runner(plugin, self.health)
        self.watchdog = Watchdog()
        self._config = config

    async def run(self, *, runs: int | None, seconds: float) -> None:
        """The plugin's failure, if any, is left in `health`."""
        with self.watchdog.watching():
            try:
                await self.runner.start()
                bench = self._bench()
                try:
                    await (self._listen(bench, seconds) if self._listens else self._sample(bench, runs))
                finally:
                    self.rows = _with_newer_gauges(self.rows, bench.rows(allow_rejected=True))
            except Exception as error:
                self.health.note(error)
            await self.runner.end()

    @property
    def _listens(self) -> bool:
        return isinstance(self.runner.plugin, Listener)

    def _bench(self) -> Bench:
        agent = self._config.agent
        bench = Bench(
            self.runner.plugin, server=agent.server, window=agent.window, aliases=self._config.dimensions.aliases
        )
        bench.out.intake, bench.out.word_reason = self.health.intake, self._note_reason
        return bench

    def _note_reason(self, reason: str) -> str:
        reason = self.health.fit_to_show(reason)
        if reason in self.reasons or len(self.reasons) < _MOST_REASONS:
            self.reasons[reason] += 1
        return reason

    async def _sample(self, bench: Bench, runs: int | None) -> None:
        pause = min(sample_interval(self.runner.plugin) or 1, 1)
        try:
            await self.runner.sample(bench.out)
            await bench.out.commit()
            if runs is None and bench.has_totals:
                # A total needs a second reading, which brings newer gauges too.
                self.rows = bench.rows(allow_rejected=True)
                runs = 2
            for _ in range((runs or 1) - 1):
                await asyncio.sleep(pause)
                await self.runner.sample(bench.out)
                await bench.out.commit()
        except Exception:
            if not self.runner.busy:
                with suppress(Exception):  # the first error is the one to show
                    await self.runner.close()
            raise
        await self.runner.close()

    async def _listen(self, bench: Bench, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        until: asyncio.Future[None] = loop.create_future()

        def on_ready() -> None:
            log.info(f"listening for {seconds:g}s; Ctrl-C ends it sooner")
            loop.call_later(seconds, settle, until)

        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, settle, until)
        with closing(Kept()) as kept:
            listening = asyncio.create_task(self.runner.listen(bench.out, kept, until, on_ready))
            while not listening.done():
                await asyncio.wait([listening], timeout=0.1)
                await bench.out.commit()
            listening.result()


def _with_newer_gauges(earlier: list[Row], later: list[Row]) -> list[Row]:
    def series(row: Row) -> tuple[object, ...]:
        return (*row[1:7], row.string_value)

    replaced = {series(row) for row in later if row.kind == "gauge"}
    return [row for row in earlier if series(row) not in replaced] + later
