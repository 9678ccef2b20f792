"""Sorting in a thread without stalling the event loop."""

from collections.abc import Callable, Iterable
from heapq import merge
from typing import Any, TypeVar

T = TypeVar("T")

_RUN = 25_000


def sorted_in_runs(items: Iterable[T], key: Callable[[T], Any]) -> list[T]:
    """Like `sorted`, which holds the GIL from its first comparison to its last."""
    listed = list(items)
    runs = [sorted(listed[first : first + _RUN], key=key) for first in range(0, len(listed), _RUN)]
    return runs[0] if len(runs) == 1 else list(merge(*runs, key=key))
