"""The async forms of calls that wait."""

from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

P = ParamSpec("P")
T = TypeVar("T")

_callers_loop: ContextVar["AbstractEventLoop | None"] = ContextVar("spystats loop", default=None)


def in_thread(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """The same call, awaited, so that the event loop goes on meanwhile."""

    @wraps(function)
    async def awaited(*arguments: P.args, **keywords: P.kwargs) -> T:
        import asyncio

        loop = asyncio.get_running_loop()

        def call() -> T:
            _callers_loop.set(loop)
            return function(*arguments, **keywords)

        return await asyncio.to_thread(call)

    return awaited


def settled(result: T | Awaitable[T]) -> T:
    """What an application's function gave. If that is async, it runs on the loop that awaits us."""
    if not isinstance(result, Coroutine):
        return result  # type: ignore[return-value]
    import asyncio

    if (loop := _callers_loop.get()) is None or asyncio._get_running_loop() is not None:
        result.close()
        raise TypeError("with an `async def`, await the async form: `aall`, `aby_day` and so on")
    return asyncio.run_coroutine_threadsafe(result, loop).result()  # type: ignore[no-any-return]
