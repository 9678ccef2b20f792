"""Running a plugin's blocking code. Unlike an executor's, these threads never hold up the exit."""

import asyncio
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

T = TypeVar("T")

_ATTRIBUTE = "_plugin_thread"


class exit_as_error:
    """Keeps a plugin's `sys.exit()`, or the like, from ending the process."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or isinstance(error, (Exception, asyncio.CancelledError, GeneratorExit)):
            return
        reason = f"the plugin called exit({error.code!r})" if isinstance(error, SystemExit) else str(error)
        raise RuntimeError(reason or repr(error)).with_traceback(error.__traceback__) from None


def in_daemon_thread(work: Callable[[], T], name: str) -> Future[T]:
    future: Future[T] = Future()
    threading.Thread(target=_settle, args=(future, work), name=name, daemon=True).start()
    return future


class PluginThread:
    """One plugin's thread for life, so its calls never overlap and a connection may stay open between them."""

    def __init__(self, plugin: object) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._unfinished: set[object] = set()
        self.thread = threading.Thread(target=self._work, name=type(plugin).__name__, daemon=True)
        self.thread.start()
        self.end = weakref.finalize(plugin, self._jobs.put, None)

    @classmethod
    def of(cls, plugin: object) -> "PluginThread":
        thread = cls.existing(plugin)
        if thread is None:
            thread = vars(plugin)[_ATTRIBUTE] = cls(plugin)
        return thread

    @staticmethod
    def existing(plugin: object) -> "PluginThread | None":
        thread: PluginThread | None = vars(plugin).get(_ATTRIBUTE)
        return thread if thread and thread.end.alive else None

    @property
    def busy(self) -> bool:
        return bool(self._unfinished)

    def submit(self, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        self._jobs.put(partial(copy_context().run, _settle, future, work))
        return future

    async def call(self, work: Callable[[], T]) -> T:
        """If this is cancelled, work that has begun goes on: a thread can't be stopped."""
        return await asyncio.wrap_future(self.submit(work))

    def _work(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # it refers to the plugin, whose end is this thread's end


def _settle(future: Future[T], work: Callable[[], T]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        with exit_as_error():
            result = work()
    except Exception as error:
        if isinstance(error, StopIteration):  # asyncio can't carry this one
            error = RuntimeError("the plugin raised StopIteration").with_traceback(error.__traceback__)
        future.set_exception(error)
    except BaseException as error:
        future.set_exception(RuntimeError(repr(error)).with_traceback(error.__traceback__))
    else:
        future.set_result(result)
