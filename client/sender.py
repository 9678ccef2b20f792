"""One process's background work: draining the recorder into the outbox, and having it sent."""

import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Condition, Event, Lock, Thread
from typing import Any, NamedTuple

from spystats.client.courier import Courier
from spystats.client.destination import Destination, Refusal, Unreachable
from spystats.client.errors import Unavailable, Warnings
from spystats.client.operations import OperationRecorder
from spystats.client.outbox import Outbox
from spystats.client.parcels import Parcel, parcels
from spystats.query.things import CatchUp, Read
from spystats.sdk.errors import explain

_POLL_SECONDS = 0.05
_STOP_SECONDS = 1


class Plan(NamedTuple):
    """What it takes to make a sender, in this process or in a forked child."""

    destinations: Callable[[], list[Destination]]
    queue: Path | None
    interval: float
    timeout: float
    max_bytes: int


class Sender:
    def __init__(self, out: OperationRecorder, plan: Plan) -> None:
        self._out = out
        self._plan = plan
        self._warnings = Warnings()
        destinations = plan.destinations()
        self.outbox = Outbox(plan.queue, [destination.name for destination in destinations], plan.max_bytes)
        self._couriers = [Courier(destination, self.outbox, self._homes, self._note) for destination in destinations]
        self._turn = random.randrange(len(destinations))
        self._unsaved: list[Parcel] = []
        self._packing = Lock()
        self._due = Event()
        self._progress = Condition()
        self._tries = 0
        self._threads: list[Thread] | None = None
        self._starting = Lock()
        self._stopped = False
        self._losses_logged = (0, 0)
        self.last_refusal: str | None = None

    def start(self) -> None:
        if self._threads is not None or not self._starting.acquire(blocking=False):
            return
        self._threads = []
        # An exiting interpreter may refuse; then the flush at exit does the work itself.
        with suppress(RuntimeError):
            for work in (*(courier.run for courier in self._couriers), self._tick):
                thread = Thread(target=work, name="spystats", daemon=True)
                thread.start()
                self._threads.append(thread)

    def hurry(self) -> None:
        self._due.set()

    def flush(self, timeout: float | None, *, for_read: bool = False) -> None:
        """Without a timeout of its own, it waits for as long as batches keep leaving."""
        self.start()
        patience = self._plan.timeout if timeout is None else timeout
        deadline = time.monotonic() + patience
        goal, fewest, fault = None, None, None
        while True:
            try:
                if goal is None and self._pack(force=True, timeout=patience):
                    if self.outbox.folder and not for_read:
                        return
                    goal = self.outbox.last_number()
            except Unavailable as error:
                fault = str(error)
            # Before the outbox is asked, so that progress made meanwhile ends the wait at once.
            seen = self._tries
            waiting = self.outbox.waiting(goal, self._worth_waiting_for(for_read))
            if goal is not None and not waiting.parcels:
                return
            if timeout is None and fewest is not None and waiting.parcels < fewest:
                deadline = time.monotonic() + patience
            fewest = waiting.parcels
            if (left := deadline - time.monotonic()) <= 0:
                errors = "; ".join(filter(None, [fault, *(courier.error for courier in self._couriers)]))
                raise Unavailable(f"events are still unsent after {patience:g}s: {errors or 'no answer yet'}")
            self._wait_for_progress(seen, left)

    def read(self, read: Read, fresh: bool) -> Any:
        """Asks any agent that is up. To be fresh, each of the others first delivers what it holds."""
        if fresh:
            self.flush(None, for_read=True)
        first = random.randrange(len(self._couriers))
        destinations = [courier.destination for courier in self._couriers[first:] + self._couriers[:first]]
        for destination in destinations[1:] if fresh else ():
            try:
                destination.read(CatchUp(read.keys), fresh)
            except Unreachable as error:
                self._warnings.warn("reading without what an agent may hold", str(error))
        for destination in destinations[:-1]:
            try:
                return destination.read(read, fresh)
            except Unreachable as error:
                self._warnings.warn("reading without what an agent may hold", str(error))
        return destinations[-1].read(read, fresh)

    def close(self, timeout: float | None) -> None:
        self._stopped = True
        self._due.set()
        fault = None
        try:
            self.flush(timeout)
            if self.outbox.folder:
                self._send_queue(time.monotonic() + (self._plan.timeout if timeout is None else timeout))
        except Unavailable as error:
            fault = error
        for courier in self._couriers:
            courier.stop()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads or ():
            thread.join(max(0, deadline - time.monotonic()))
        for courier in self._without_threads:
            courier.destination.close()
        self.log_losses()
        if fault is not None:
            self._write_off(fault)
        self.outbox.close()

    def log_losses(self) -> None:
        intake = self._out.intake
        (rejected, dropped), self._losses_logged = self._losses_logged, (intake.rejected, intake.dropped.total())
        if intake.rejected > rejected:
            self._warnings.warn(
                "events rejected", f"{intake.rejected} so far, the last because of {intake.last_rejection}"
            )
        if intake.dropped.total() > dropped:
            self._warnings.warn("events dropped", f"{dict(intake.dropped)} so far")

    @property
    def _without_threads(self) -> list[Courier]:
        return self._couriers[len(self._threads or ()) :]

    def _send_queue(self, deadline: float) -> None:
        """A script's events should not have to wait for its next run, if an agent is up."""
        goal = self.outbox.last_number()
        while (left := deadline - time.monotonic()) > 0 and not all(courier.error for courier in self._couriers):
            seen = self._tries
            if not self.outbox.waiting(goal, self._worth_waiting_for(True)).parcels:
                return
            self._wait_for_progress(seen, left)

    def _wait_for_progress(self, seen: int, timeout: float) -> None:
        for courier in self._couriers:
            courier.wake(hurry=True)
        for courier in self._without_threads:
            courier.work()
        with self._progress:
            # Another process may be the one that sends.
            self._progress.wait_for(lambda: self._tries != seen, min(timeout, _POLL_SECONDS))

    def _write_off(self, fault: Unavailable) -> None:
        lost = sum(parcel.events for parcel in self._unsaved)
        if not self.outbox.folder:
            lost += self.outbox.waiting(None).events
        if changes := self._out.drain(force=True):
            lost += changes.events
        if lost:
            self._out.drop("unsent_at_close", lost)
            self._warnings.warn(f"closed with {lost} events unsent", str(fault))

    def _tick(self) -> None:
        interval = self._plan.interval
        while True:
            # Just after the second turns, so that a second's events travel together.
            self._due.wait(interval - (time.time() - 0.002) % interval)
            self._due.clear()
            if self._stopped:
                return
            try:
                self._pack(force=False, timeout=interval)
                self.log_losses()
            except Exception as error:
                self._warnings.warn("can't queue events", explain(error))

    def _pack(self, *, force: bool, timeout: float) -> bool:
        """Whether all that was recorded is in the outbox. While that is full, events stay in the recorder."""
        if not self._packing.acquire(timeout=timeout):
            return False
        try:
            self._save()
            if self.outbox.is_full():
                if self._out.held_events:
                    raise Unavailable(f"{self._plan.max_bytes} bytes are waiting, which is the limit")
                return True
            with self._out.paced():
                changes, stamp = self._out.drain_stamped(force=force)
                if changes:
                    self._turn += 1
                    prepared = self._couriers[0].destination.prepare(changes)
                    self._unsaved = list(parcels(prepared, len(self._couriers), self._turn, stamp))
            self._save()
            return True
        finally:
            self._packing.release()

    def _save(self) -> None:
        if self._unsaved:
            self.outbox.add(self._unsaved)
            self._unsaved = []
            for courier in self._couriers:
                courier.wake()

    def _homes(self, courier: Courier) -> Sequence[int]:
        """A home's batches go to the first agent from there on that is up; if none is, they stay."""
        ring = self._couriers * 2
        return [
            home
            for home in range(len(self._couriers))
            if next((other for other in ring[home:] if other.error is None), ring[home]) is courier
        ]

    def _worth_waiting_for(self, for_read: bool) -> list[str] | None:
        """A read goes on without a dead agent's batch, as it does without all else that the agent holds."""
        up = [courier.destination.name for courier in self._couriers if courier.error is None]
        return up if for_read and up else None

    def _note(self, courier: Courier, refusal: Refusal | None) -> None:
        if refusal:
            self.last_refusal = refusal.reason
            self._out.drop("refused", refusal.events)
            self._warnings.warn("events refused", refusal.reason)
        elif courier.error is not None:
            self._warnings.warn(f"can't send to {courier.destination.name}, and will try again", courier.error)
            for other in self._couriers:
                if other.error is None:
                    other.wake()
        with self._progress:
            self._tries += 1
            self._progress.notify_all()
