"""Sockets and the like that outlast a listener's restart."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, Protocol, TypeVar


class _HasClose(Protocol):
    def close(self) -> object: ...


Closable = TypeVar("Closable", bound=_HasClose)


class Kept:
    """What a listener holds open, which passes to its successor when the config is reloaded."""

    def __init__(self, predecessors: Sequence["Kept"] = ()) -> None:
        self._predecessors = list(predecessors)
        self._open: dict[Hashable, Any] = {}
        self._claimed: set[Hashable] = set()

    def __bool__(self) -> bool:
        return bool(self._open)

    def claim(self, key: Hashable, open_it: Callable[[], Closable]) -> Closable:
        holder = next((kept for kept in (self, *self._predecessors) if key in kept._open), None)
        resource: Closable = self._open_anew(open_it) if holder is None else holder._open.pop(key)
        self._open[key] = resource
        self._claimed.add(key)
        return resource

    def _open_anew(self, open_it: Callable[[], Closable]) -> Closable:
        """What the old settings hold may be in the way, as 127.0.0.1:8125 is for 0.0.0.0:8125."""
        for kept in self._predecessors[:1]:
            while kept._open:
                try:
                    return open_it()
                except Exception:
                    _close_quietly(kept._open.pop(next(iter(kept._open))))
        return open_it()

    def close_unclaimed(self) -> None:
        """Close what was not claimed since the last call."""
        for key in self._open.keys() - self._claimed:
            _close_quietly(self._open.pop(key))
        self._claimed.clear()

    def close(self) -> None:
        self._claimed.clear()
        self._predecessors.clear()
        self.close_unclaimed()


def _close_quietly(resource: _HasClose) -> None:
    """One that fails to close must not keep the others open, nor the agent from stopping."""
    with suppress(Exception):
        resource.close()
