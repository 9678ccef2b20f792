"""Calling plugins, in each of the forms that their contracts allow."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, contextmanager
from functools import partial
from typing import Any, TypeVar

from spystats.sdk.batch import Batch
from spystats.sdk.errors import SpystatsError
from spystats.sdk.kept import Kept
from spystats.sdk.plugin_recorder import PluginRecorder
from spystats.sdk.plugins import Collector, Listener, Sampler, Sink, Writer
from spystats.sdk.recorder import Recorder
from spystats.sdk.settings import has_own_init, initialise
from spystats.sdk.threads import PluginThread, exit_as_error, in_daemon_thread

__all__ = ["close", "exit_as_error", "in_daemon_thread", "listening", "opened", "sample", "start"]

T = TypeVar("T")


async def start(plugin: Collector) -> None:
    """Run `__init__` where the plugin's work will run: on the event loop, or in its thread."""
    if not has_own_init(plugin):
        return
    if _works_in_thread(plugin):
        await PluginThread.of(plugin).call(partial(initialise, plugin))
    else:
        initialise(plugin)


async def sample(sampler: Sampler, out: PluginRecorder) -> None:
    """One run. A thread can't be stopped, so a cancelled plain `def` goes on until it returns."""

    def in_thread() -> object:
        with out.one_run():
            return sampler.sample(out)

    result = sampler.sample(out) if _is_async(sampler.sample) else await PluginThread.of(sampler).call(in_thread)
    if inspect.isawaitable(result):
        with out.one_run():
            result = await result
    if isinstance(result, (Iterator, AsyncIterator, dict)):
        raise SpystatsError("what sample() returns or yields is not stored; call `out.gauge(key, value)` and the like")


async def close(sampler: Sampler) -> None:
    await _call(sampler, sampler.close)


@asynccontextmanager
async def listening(listener: Listener, out: Recorder, kept: Kept) -> AsyncIterator[None]:
    """Entered means ready; exited means drained. The caller closes `kept` in the end."""
    vars(listener)["_listener_kept"] = kept
    listen = partial(listener.listen, out)
    # A plain `def` that lacks its `yield` runs at the call, perhaps for ever.
    started = await PluginThread.of(listener).call(listen) if _works_in_thread(listener) else listen()
    if inspect.isawaitable(started) and not isinstance(started, AbstractAsyncContextManager):
        started = _until_cancelled(started)
    async with _entered(listener, started, "listen() must `yield` once it is ready"):
        yield


@asynccontextmanager
async def opened(sink: Sink) -> AsyncIterator[Writer]:
    async with _entered(sink, sink.open(), "open() must `yield` a function that writes a batch") as writer:
        if not callable(writer):
            raise SpystatsError(f"open() must `yield` a function that writes a batch, not {type(writer).__name__}")

        async def write(batch: Batch) -> None:
            result = await _call(sink, writer, batch)
            if inspect.isgenerator(result) or inspect.isasyncgen(result):
                raise SpystatsError("the writer has a `yield`, so it stored nothing; only open() may have one")

        yield write


def _is_async(function: Callable[..., object]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _works_in_thread(plugin: Collector) -> bool:
    if isinstance(plugin, Listener):
        listen = inspect.unwrap(plugin.listen)
        return not (_is_async(listen) or inspect.isasyncgenfunction(listen))
    return isinstance(plugin, Sampler) and not _is_async(plugin.sample)


async def _call(plugin: object, function: Callable[..., Any], *arguments: object) -> object:
    call = partial(function, *arguments)
    result = call() if _is_async(function) else await PluginThread.of(plugin).call(call)
    return await result if inspect.isawaitable(result) else result


def _entered(plugin: object, started: object, contract: str) -> AbstractAsyncContextManager[Any]:
    if isinstance(started, AsyncIterator):
        return asynccontextmanager(lambda: started)()
    if isinstance(started, AbstractAsyncContextManager):
        return started
    if isinstance(started, Iterator):
        return _in_thread(PluginThread.of(plugin), contextmanager(lambda: started)())
    if isinstance(started, AbstractContextManager):
        return _in_thread(PluginThread.of(plugin), started)
    if inspect.iscoroutine(started):
        started.close()
    raise SpystatsError(contract)


@asynccontextmanager
async def _in_thread(thread: PluginThread, manager: AbstractContextManager[T]) -> AsyncIterator[T]:
    value = await thread.call(manager.__enter__)
    try:
        yield value
    except BaseException as error:
        stuck = thread.busy
        # A stop is no failure, so the code after the `yield` runs.
        cause = (type(error), error, error.__traceback__) if isinstance(error, Exception) else (None, None, None)
        leaving = thread.submit(partial(manager.__exit__, *cause))
        if not stuck:
            await asyncio.wrap_future(leaving)
        raise
    await thread.call(partial(manager.__exit__, None, None, None))


@asynccontextmanager
async def _until_cancelled(running: Awaitable[None]) -> AsyncIterator[None]:
    async def run() -> None:
        with exit_as_error():
            await running
        if not stopping:
            raise SpystatsError("listen() returned; it should `yield` once it is ready, or run until it is cancelled")

    stopping = False
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(run())
        await asyncio.sleep(0)
        yield
        stopping = True
        task.cancel()
