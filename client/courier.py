"""Carrying the outbox's batches to one destination."""

import os
import random
import time
from collections.abc import Callable, Sequence
from threading import Event

from spystats.client.destination import Destination, Refusal
from spystats.client.outbox import Claim, Outbox
from spystats.sdk.encoding import Undecodable, decode
from spystats.sdk.errors import explain
from spystats.sdk.tally import Changes

_FIRST_RETRY_SECONDS = 0.05
_LONGEST_RETRY_SECONDS = 2
_HURRIED_RETRY_SECONDS = 0.1
_QUEUE_POLL_SECONDS = 1
_TURN_POLL_SECONDS = 0.02


class Courier:
    def __init__(
        self,
        destination: Destination,
        outbox: Outbox,
        homes: Callable[["Courier"], Sequence[int]],
        report: Callable[["Courier", Refusal | None], None],
    ) -> None:
        """`homes` says whose batches are this courier's at present; `report` is called after each try."""
        self.destination = destination
        self.error: str | None = None
        self._outbox = outbox
        self._homes = homes
        self._report = report
        self._producer = os.urandom(16).hex()
        self._sequence = self._failures = 0
        self._retry_at = 0.0
        self._woken = Event()
        self._stopped = False

    def wake(self, *, hurry: bool = False) -> None:
        """With `hurry` someone is waiting, so a long back-off is cut short."""
        if hurry:
            self._retry_at = min(self._retry_at, time.monotonic() + _HURRIED_RETRY_SECONDS)
        self._woken.set()

    def stop(self) -> None:
        self._stopped = True
        self._woken.set()

    def run(self) -> None:
        while True:
            self._woken.clear()
            if self._stopped:
                return self.destination.close()
            self._woken.wait(self.work())

    def work(self) -> float | None:
        """Send all that can be sent. Returns how soon to come back unasked."""
        if (early := self._retry_at - time.monotonic()) > 0:
            return early
        try:
            if self.error is not None:
                self.destination.connect()
            while not self._stopped and self._outbox.has_for(self.destination.name, self._homes(self)):
                with self._outbox.turn(self.destination.name) as ours:
                    if not ours:
                        return _TURN_POLL_SECONDS if self.error is None else _QUEUE_POLL_SECONDS
                    self._send_next()
        except Exception as error:
            self._failures += 1
            ceiling = min(_FIRST_RETRY_SECONDS * 2 ** min(self._failures, 20), _LONGEST_RETRY_SECONDS)
            delay = random.uniform(ceiling / 2, ceiling)
            self._retry_at, self.error = time.monotonic() + delay, explain(error)
            self._report(self, None)
            return delay
        self._failures, self.error = 0, None
        # Other processes add to a queue, and may die before they have sent it.
        return _QUEUE_POLL_SECONDS if self._outbox.folder else None

    def _send_next(self) -> None:
        self.destination.connect()
        self._sequence += 1
        claim = self._outbox.claim(self.destination.name, self._homes(self), f"{self._producer}:{self._sequence}")
        if claim is not None:
            refusal = self._send(claim)
            self._failures, self.error = 0, None
            if refusal:  # first, so that a flush can't return without knowing
                self._report(self, refusal)
            self._outbox.remove(claim)
            self._report(self, None)

    def _send(self, claim: Claim) -> Refusal | None:
        try:
            if self._outbox.folder:
                decode(claim.body, Changes)
        except Undecodable as error:
            return Refusal(claim.events, f"a queued batch can't be read: {error}")
        return self.destination.send(claim.key, claim.body)
