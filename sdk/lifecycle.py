"""Calling plugins, in each of the forms that their contracts allow."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import TypeVar

from spystats.sdk.errors import SpystatsError
from spystats.sdk.plugins import Kept, Listener, Sampler, Sink, Writer
from spystats.sdk.recorder import Recorder

T = TypeVar("T")


async def sample(sampler: Sampler, out: Recorder) -> None:
    """One run. A thread can't be stopped, so a cancelled plain `def` ends only when it returns."""
    with out.together():
        if inspect.iscoroutinefunction(sampler.sample):
            await sampler.sample(out)
            return
        running = asyncio.wrap_future(in_daemon_thread(lambda: sampler.sample(out), f"sampler {sampler.name}"))
        try:
            result = await asyncio.shield(running)
        except asyncio.CancelledError:
            with suppress(Exception):
                await running
            raise
        if inspect.isawaitable(result):
            await result


def listening(listener: Listener, out: Recorder, kept: Kept) -> AbstractAsyncContextManager[object]:
    """Entered means ready; exited means drained. The caller closes `kept` in the end."""
    listener._kept = kept
    started = listener.listen(out)
    if isinstance(started, AsyncIterator):
        return _until_resumed(started)
    if isinstance(started, AbstractAsyncContextManager):
        return started
    return _until_cancelled(started)


def opened(sink: Sink) -> AbstractAsyncContextManager[Writer]:
    started = sink.open()
    return asynccontextmanager(lambda: started)() if isinstance(started, AsyncIterator) else started


def _until_resumed(generator: AsyncIterator[None]) -> AbstractAsyncContextManager[None]:
    return asynccontextmanager(lambda: generator)()


@asynccontextmanager
async def _until_cancelled(running: Awaitable[None]) -> AsyncIterator[None]:
    async def run() -> None:
        with exit_as_error():
            await running
        raise SpystatsError("listen() returned; it should run until it is cancelled")

    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(run())
        await asyncio.sleep(0)
        yield
        task.cancel()


class exit_as_error:
    """Keeps a plugin's `sys.exit()` from ending the process."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, SystemExit):
            raise RuntimeError(f"the plugin called exit({error.code!r})") from error


def in_daemon_thread(work: Callable[[], T], name: str) -> Future[T]:
    """Unlike an executor's thread, one that hangs holds up neither other plugins nor the exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            with exit_as_error():
                future.set_result(work())
        except StopIteration as error:  # asyncio can't carry this one
            future.set_exception(RuntimeError("the plugin raised StopIteration").with_traceback(error.__traceback__))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future
