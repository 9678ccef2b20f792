"""Keeping SQLite out of a fork.

A child that inherits an open SQLite file believes that it holds the parent's locks, and can corrupt it.
"""

import os
from threading import RLock
from weakref import WeakSet


class ForkGuard:
    """A fork waits for `lock`, and then has `let_go` close what must not be inherited."""

    def __init__(self) -> None:
        self.lock = RLock()
        with _forking:
            _guards.add(self)

    def let_go(self) -> None:
        raise NotImplementedError


_guards: WeakSet[ForkGuard] = WeakSet()
_forking = RLock()
_locked: list[ForkGuard] = []


def _before_fork() -> None:
    _forking.acquire()
    for guard in list(_guards):
        guard.lock.acquire()
        _locked.append(guard)
        guard.let_go()


def _after_fork() -> None:
    while _locked:
        _locked.pop().lock.release()
    _forking.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
