"""Using a database's asynchronous pool from plain threads."""

import asyncio
import selectors
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from spystats.client.forks import ForkGuard
from spystats.db import Database
from spystats.db.dialect import SQLITE

T = TypeVar("T")


class _InlineLoop(asyncio.SelectorEventLoop):
    """Needs no threads, which an exiting interpreter refuses, and no epoll, which a fork would share."""

    def __init__(self) -> None:
        super().__init__(selectors.PollSelector())

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> "asyncio.Future[T]":  # type: ignore[override]
        outcome: asyncio.Future[T] = self.create_future()
        try:
            outcome.set_result(func(*args))
        except Exception as error:
            outcome.set_exception(error)
        return outcome


class Runner(ForkGuard):
    """A pool with an event loop of its own, which runs only while a thread waits for it."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._loop: _InlineLoop | None = None
        super().__init__()
        # A fork need not wait for MySQL, whose sockets the child leaves alone.
        self._busy = self.lock if database.dialect is SQLITE else threading.RLock()

    def run(self, work: Callable[[Database], Awaitable[T]]) -> T:
        with self._busy:
            loop = self._loop = self._loop or _InlineLoop()
            if asyncio._get_running_loop() is None:
                return loop.run_until_complete(self._after_catching_up(work))
            # A thread can't run two loops.
            outcome: Future[T] = Future()
            helper = threading.Thread(target=self._run_into, args=(loop, work, outcome), name="spystats read")
            helper.start()
            helper.join()
            return outcome.result()

    def let_go(self) -> None:
        if self.database.dialect is SQLITE:
            self.close()

    def close(self) -> None:
        with self._busy:
            if self._loop is not None:
                self.run(_close)
                self._loop.close()
                self._loop = None

    def _run_into(self, loop: _InlineLoop, work: Callable[[Database], Awaitable[T]], outcome: Future[T]) -> None:
        try:
            outcome.set_result(loop.run_until_complete(self._after_catching_up(work)))
        except BaseException as error:
            outcome.set_exception(error)

    async def _after_catching_up(self, work: Callable[[Database], Awaitable[T]]) -> T:
        # Lets the pool notice connections that were closed, or grew old, while the loop stood still.
        for _ in range(3):
            await asyncio.sleep(0)
        return await work(self.database)


async def _close(database: Database) -> None:
    await database.close()
    await asyncio.sleep(0)  # transports close their sockets on the loop's next turn
