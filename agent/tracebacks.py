"""Tracebacks and stacks that begin in the plugin's own code."""

import asyncio
import gc
import inspect
import sys
import threading
import traceback
from collections.abc import Iterable
from itertools import dropwhile
from types import FrameType
from typing import TypeVar

Error = TypeVar("Error", bound=BaseException)

_HOST_PACKAGES = ("spystats.agent.", "spystats.sdk.", "spystats.delivery.", "asyncio.", "concurrent.", "importlib.")
_HOST_MODULES = ("__main__", "contextlib", "importlib", "runpy", "threading")


def is_host(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    return module.startswith(_HOST_PACKAGES) or module in _HOST_MODULES


def from_the_plugin(error: Error) -> Error:
    """The error, less the frames that only say how the agent came to call the plugin."""
    for inner in getattr(error, "exceptions", ()):
        from_the_plugin(inner)
    entry = error.__traceback__
    while entry is not None and is_host(entry.tb_frame):
        entry = entry.tb_next
    return error.with_traceback(entry)


def stack_at(frame: FrameType | None) -> str:
    return _formatted(reversed([found for found, _ in traceback.walk_stack(frame)]) if frame else [])


def stack_of_thread(thread: threading.Thread) -> str:
    return stack_at(sys._current_frames().get(thread.ident or 0))


def stack_of_task(task: asyncio.Task[None]) -> str:
    """Its chain of awaits."""
    frames = []
    awaited: object = task.get_coro()
    while awaited is not None:
        if frame := getattr(awaited, "cr_frame", None) or getattr(awaited, "ag_frame", None):
            frames.append(frame)
            awaited = getattr(awaited, "cr_await", None) or getattr(awaited, "ag_await", None)
        else:  # a step of an async generator has no attribute that leads to the generator
            awaited = next(filter(inspect.isasyncgen, gc.get_referents(awaited)), None)
    return _formatted(frames)


def _formatted(outermost_first: Iterable[FrameType]) -> str:
    frames = ((frame, frame.f_lineno) for frame in dropwhile(is_host, outermost_first))
    return "".join(traceback.StackSummary.extract(frames).format()).rstrip()
