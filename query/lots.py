"""Work on long lists in lots, since one long step in any thread would stall the event loop."""

from collections.abc import Callable, Iterable, Iterator
from heapq import merge
from typing import Any, TypeVar

T = TypeVar("T")

_RUN = 25_000
_LOT = 5_000


def sorted_in_runs(items: Iterable[T], key: Callable[[T], Any]) -> list[T]:
    """Like `sorted`, which holds the GIL from its first comparison to its last."""
    listed = list(items)
    runs = [sorted(listed[first : first + _RUN], key=key) for first in range(0, len(listed), _RUN)]
    return runs[0] if len(runs) == 1 else list(merge(*runs, key=key))


def take_in_lots(items: list[T]) -> Iterator[list[T]]:
    """Empties the list as it goes: freeing all its items at once would be such a step."""
    items.reverse()
    while items:
        lot = items[: -_LOT - 1 : -1]
        del items[-_LOT:]
        yield lot
