"""The life of the process: start, signals, and an exit that nothing can hold up."""

import asyncio
import gc
import os
import signal
import socket
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import structlog

from spystats.agent.config import Config
from spystats.agent.http.server import serving
from spystats.agent.logs import configure_logging
from spystats.agent.runtime import Agent, open_agent
from spystats.agent.tuning import tune
from spystats.agent.upkeep import keep_up
from spystats.agent.watchdog import Watchdog
from spystats.sdk.errors import explain, trace
from spystats.sdk.lifecycle import in_daemon_thread

log = structlog.get_logger()

EXIT_BACKLOG_LEFT = os.EX_TEMPFAIL

Companion = Callable[[Agent, str], Awaitable[None]]
"""Runs beside a ready agent until it stops. It gets the agent and its URL."""


def run_agent(load: Callable[[], Config], companion: Companion | None = None) -> int:
    """Run until SIGTERM or SIGINT; SIGHUP calls `load` again. Returns the exit status."""
    tune()
    watchdog = Watchdog()
    loop = watchdog.new_loop()
    main = loop.create_task(_Process(load, companion, watchdog).run())
    while not main.done():
        # asyncio lets an exit() in any task or callback, such as a plugin's, end the loop.
        with suppress(SystemExit):
            loop.run_until_complete(main)
    code = main.result()
    _leave_without_stuck_threads(code)
    return code


class _Process:
    def __init__(self, load: Callable[[], Config], companion: Companion | None, watchdog: Watchdog) -> None:
        self._load = load
        self._companion = companion
        self._watchdog = watchdog
        self._stop = asyncio.Event()
        self._reload = asyncio.Event()

    async def run(self) -> int:
        self._handle_signals()
        config = self._load()
        configure_logging(config.agent.log_level, config.agent.log_format)
        with self._watchdog.watching():
            async with open_agent(config) as agent:
                async with serving(agent) as url:
                    await self._serve(agent, url)
                    deadline = time.monotonic() + agent.config.agent.shutdown_timeout
                    await agent.stop_collectors()
                delivered = await agent.pipeline.finish(max(deadline - time.monotonic(), 1))
        log.info("stopped")
        return 0 if delivered else EXIT_BACKLOG_LEFT

    def _handle_signals(self) -> None:
        """Not by asyncio, which misses a signal if its wake-up pipe is full and hears none while blocked."""
        loop = asyncio.get_running_loop()

        def stop(*_: object) -> None:
            self._watchdog.patience = 1
            loop.call_soon_threadsafe(self._stop.set)

        signal.signal(signal.SIGTERM, stop)
        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGHUP, lambda *_: loop.call_soon_threadsafe(self._reload.set))

    async def _serve(self, agent: Agent, url: str) -> None:
        await agent.start_collectors()
        gc.freeze()  # what start-up made stays for good, so the collector need not keep visiting it
        agent.ready = True
        sinks = [courier.sink.destination or name for name, courier in agent.pipeline.couriers.items()]
        log.info("ready", dashboard=f"{url}/", send_events_to=f"{url}/v1/events", storing_in=", ".join(sinks))
        _tell_systemd("READY=1")
        reloading = asyncio.create_task(self._reload_when_asked(agent))
        beside = [asyncio.create_task(keep_up(agent))]
        if self._companion is not None:
            beside.append(asyncio.ensure_future(self._companion(agent, url)))
        await self._stop.wait()
        agent.ready = False
        log.info("stopping")
        _tell_systemd("STOPPING=1")
        for task in beside:
            task.cancel()
        self._reload.set()
        await reloading
        await asyncio.wait(beside, timeout=1)

    async def _reload_when_asked(self, agent: Agent) -> None:
        while not self._stop.is_set():
            await self._reload.wait()
            self._reload.clear()
            if self._stop.is_set():
                return
            _tell_systemd(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
            try:
                config = await asyncio.wrap_future(in_daemon_thread(self._load, "reload"))
                await agent.reload(config)
            except Exception as error:
                log.error("reload refused; the old config stays", error=explain(error), **trace(error))
            else:
                configure_logging(config.agent.log_level, config.agent.log_format)
                log.info("reloaded", config=config.source)
            _tell_systemd("READY=1")


def _tell_systemd(state: str) -> None:
    if path := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.sendto(state.encode(), "\0" + path[1:] if path.startswith("@") else path)


def _leave_without_stuck_threads(code: int) -> None:
    """Python waits for a plugin's threads before it exits. All is on disk by now, so the wait is short."""
    timer = threading.Timer(2, os._exit, [code])
    timer.daemon = True
    timer.start()
