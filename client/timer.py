"""Timing blocks and functions."""

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from time import perf_counter
from typing import Any, Self, TypeVar, cast

from spystats.sdk import Bound

Function = TypeVar("Function", bound=Callable[..., Any])

# Kept by context, so that one timer can be entered by many threads and tasks at once.
_entered: ContextVar[tuple[tuple["Timer", float], ...]] = ContextVar("spystats timers", default=())


class Timer:
    """A context manager and a decorator, plain or async. What raises is timed too."""

    __slots__ = ("_last_start", "_series")

    def __init__(self, series: Bound) -> None:
        self._series = series

    def __enter__(self) -> Self:
        self._last_start = perf_counter()
        _entered.set((*_entered.get(), (self, self._last_start)))
        return self

    def __exit__(self, *_: object) -> None:
        entered = _entered.get()
        for index in reversed(range(len(entered))):
            if entered[index][0] is self:
                _entered.set(entered[:index] + entered[index + 1 :])
                return self._observe(entered[index][1])
        self._observe(self._last_start)  # a generator that was resumed in another context

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def __call__(self, function: Function) -> Function:
        """A generator is timed from its first step to its last."""

        def plain(*arguments: Any, **keywords: Any) -> Any:
            start = perf_counter()
            try:
                return function(*arguments, **keywords)
            finally:
                self._observe(start)

        async def awaited(*arguments: Any, **keywords: Any) -> Any:
            start = perf_counter()
            try:
                return await function(*arguments, **keywords)
            finally:
                self._observe(start)

        def generator(*arguments: Any, **keywords: Any) -> Any:
            with Timer(self._series):
                return (yield from function(*arguments, **keywords))

        if inspect.isasyncgenfunction(function):
            raise TypeError("an async generator can't be timed from outside; use `async with` in its body")
        if inspect.iscoroutinefunction(function):
            return cast(Function, wraps(function)(awaited))
        return cast(Function, wraps(function)(generator if inspect.isgeneratorfunction(function) else plain))

    def observe(self, milliseconds: float) -> None:
        """Add a duration that was measured elsewhere."""
        self._series.observe(milliseconds)

    def _observe(self, start: float) -> None:
        self._series.observe((perf_counter() - start) * 1000)
