"""The Client: a recorder that sends what it holds, and reads it back."""

import atexit
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any, Self, Unpack
from weakref import WeakSet

from spystats.client.asynchronous import in_thread
from spystats.client.errors import Dropped, Unavailable, Warnings
from spystats.client.operations import OperationRecorder
from spystats.client.timer import Timer
from spystats.sdk import ByteSize, ConfigError, Dimensions, Duration, Rejected, Secret
from spystats.sdk.recorder import Intake
from spystats.sdk.series import SeriesRules
from spystats.sdk.tally import Tally
from spystats.sdk.values import Text

if TYPE_CHECKING:
    from spystats.client.distributions import Distribution, Keep
    from spystats.client.sender import Sender
    from spystats.query.things import Read


class Client(OperationRecorder):
    """Aggregates events in the process and sends them in the background, each exactly once.

    Recording never raises and never waits for the network. One client serves all threads and tasks,
    and a forked child carries on with an empty one of its own.
    """

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        queue: str | os.PathLike[str] | None = None,
        server: str | None = None,
        world: str | None = None,
        tags: Mapping[str, Text] | None = None,
        interval: float | str = 1,
        timeout: float | str = 10,
        window: float | str = 60,
        max_backlog: int | str | None = None,
    ) -> None:
        """
        url: an agent, several, or a database. Default: $SPYSTATS_URL, or else the agent on this host.
        token: the agents' token. Default: $SPYSTATS_TOKEN.
        queue: a folder where batches wait on disk. Default, if `url` is not given either: $SPYSTATS_QUEUE.
        server, world, tags: for events that don't name their own.
        interval: how often events are sent.
        timeout: how long a request may take, and a flush may go without progress.
        window: in direct mode, the period that a row is stamped with. An agent has its own.
        max_backlog: how much may wait to be sent. Default: 64 MiB in memory, or 1 GiB in a queue.
        """
        import socket

        from spystats.client import destination
        from spystats.client.sender import Plan

        urls = destination.listed(url)
        if queue is None and url is None:
            queue = os.environ.get("SPYSTATS_QUEUE", "").strip()
        if server is None and destination.is_direct(urls):
            server = socket.gethostname()
        try:
            super().__init__(
                SeriesRules(server=server, world=world, tags=tags), SeriesRules(server=server, world=world)
            )
            self.rules.series("any key")
        except Rejected as error:
            raise ConfigError(str(error)) from None
        period, patience = _setting("window", Duration, window), _setting("timeout", Duration, timeout)
        if not period.is_integer() or period > 86_400:
            raise ConfigError('window: expected whole seconds, from "1s" to "1d"')
        secret = Secret((os.environ.get("SPYSTATS_TOKEN", "") if token is None else token).strip())
        self._plan = Plan(
            destination.factory(urls, token=secret, timeout=patience, window=period),
            Path(queue).expanduser().absolute() if queue else None,
            _setting("interval", Duration, interval),
            patience,
            _setting("max_backlog", ByteSize, ("1GiB" if queue else "64MiB") if max_backlog is None else max_backlog),
        )
        self._sending: Sender | None = None
        self._pid = os.getpid()
        self._closing = RLock()
        self._drops_raised = 0
        self.on_crowded = lambda: self._sender().hurry()
        self.on_commit = self.aflush
        _clients.add(self)
        if queue:
            self._resume_queue()

    def timer(self, key: str, **where: Unpack[Dimensions]) -> Timer:
        """Observes how many milliseconds a block takes, or each call of a function, plain or async."""
        if isinstance(key, str) and key not in self._described:
            self.describe(key, unit="ms")
        return Timer(self.bind(key, **where))

    def distribution(self, name: str, *, keep: "Keep | None" = None) -> "Distribution":
        """Counts per member under a name. With `keep`, they all go that long after the first increment."""
        from spystats.client.distributions import Distribution

        return Distribution(self, name, keep)

    def query(self, key: str | Iterable[str], *, fresh: bool = True, **options: Any) -> list[dict[str, Any]]:
        """The rows that `spystats query` gives with these options. If `fresh`, they include all recorded so far."""
        from spystats.query import Query
        from spystats.query.things import ReadRows

        rows: list[dict[str, Any]] = self.read(ReadRows(Query.of(key, **options)), fresh=fresh)
        return rows

    def read(self, read: "Read", *, fresh: bool = True) -> Any:
        """Answer one of the reads in `spystats.query.things`."""
        return self._sender().read(read, fresh)

    def flush(self, timeout: float | None = None) -> None:
        """Return once all that was recorded is safe: with an agent, in the database or in the queue.

        Raises `Unavailable` if it is not, and `Dropped` if events were given up since the last flush.
        """
        sender = self._sender()
        sender.flush(timeout)
        sender.log_losses()
        with self._lock:
            before, self._drops_raised = self._drops_raised, self.intake.dropped.total()
            lost = self._drops_raised - before
        if lost:
            why = f"; the last refusal was: {sender.last_refusal}" if sender.last_refusal else ""
            raise Dropped(f"{lost} events were dropped; by cause so far: {dict(self.intake.dropped)}{why}")

    def close(self, timeout: float | None = None) -> None:
        """Flush, and release threads and connections. A loss is logged, not raised. Recording again reopens."""
        with self._closing:
            if self._sending is None or self._pid != os.getpid():
                return
            self._sending.close(timeout)
            with self._lock:
                self._sending, self._described = None, {}
                _running.discard(self)
                if self._tallies:  # recorded by another thread meanwhile
                    self._sender().start()

    aquery = in_thread(query)
    aflush = in_thread(flush)
    aclose = in_thread(close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _new_tally(self, start: float) -> Tally:
        self._sender().start()
        return super()._new_tally(start)

    def _sender(self) -> "Sender":
        with self._lock:
            if self._pid != os.getpid():  # forked by a server that calls no hooks, such as uWSGI
                self._leave_to_parent()
            if self._sending is None:
                from spystats.client.sender import Sender

                self._sending = Sender(self, self._plan)
                _running.add(self)
                # A process of the multiprocessing package ends without running `atexit`.
                if (processes := sys.modules.get("multiprocessing.util")) is not None:
                    processes.Finalize(self._sending, self.close, exitpriority=-100)
            return self._sending

    def _resume_queue(self) -> None:
        """Send what an earlier process left."""
        sender = self._sender()
        try:
            strays = sender.outbox.strays()
        except Unavailable as error:
            self._sending = None
            _running.discard(self)
            raise ConfigError(f"queue: {error}") from None
        for name in strays:
            Warnings().warn("a queued batch stays behind", f"only {name} knows whether it was counted; list it again")
        sender.start()

    def _leave_to_parent(self) -> None:
        if self._sending is not None:
            _inherited.append(self._sending)
        _running.discard(self)
        self._sending, self._pid = None, os.getpid()
        self._close_series()
        self._start_afresh()
        self._described, self._holds = {}, 0
        self.intake, self._drops_raised = Intake(), 0


def _setting(name: str, kind: Any, value: object) -> Any:
    try:
        return kind(value)
    except (ValueError, TypeError) as error:
        raise ConfigError(f"{name}: {error}") from None


_clients: WeakSet[Client] = WeakSet()
_running: set[Client] = set()
_inherited: list["Sender"] = []
"""Never freed, since closing their connections could end the parent's."""


def _after_fork() -> None:
    for client in _clients:
        client._lock, client._closing = RLock(), RLock()
        client._leave_to_parent()


@atexit.register
def _close_all() -> None:
    for client in list(_running):
        client.close()


os.register_at_fork(after_in_child=_after_fork)
