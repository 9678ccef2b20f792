"""What can go wrong between an application and its numbers."""

import time

from spystats.sdk import SpystatsError

_REMINDER_SECONDS = 60


class Unavailable(SpystatsError):
    """A flush or read got no answer. What was recorded is still held, and is sent when it can be."""


class Dropped(SpystatsError):
    """Raised by the next flush after events were given up, at a limit or because they were refused."""


class Warnings:
    """Logs to the standard `spystats` logger, each topic at most once a minute."""

    def __init__(self) -> None:
        import logging

        self._log = logging.getLogger("spystats")
        self._quiet_until: dict[str, float] = {}

    def warn(self, topic: str, detail: str) -> None:
        if time.monotonic() >= self._quiet_until.get(topic, 0):
            self._quiet_until[topic] = time.monotonic() + _REMINDER_SECONDS
            self._log.warning("spystats: %s: %s", topic, detail)
