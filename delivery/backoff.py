"""Trying again: ever less often, and without flooding the log."""

import random
import time

_REMINDER_SECONDS = 300


class Backoff:
    def __init__(self, first: float, longest: float) -> None:
        self._first = first
        self._longest = longest
        self.reset()

    def reset(self) -> None:
        self.failures = 0
        self._logged: dict[str, float] = {}

    def next_delay(self) -> float:
        """Count a failure. The jitter keeps a fleet from returning to a recovered server in step."""
        self.failures += 1
        ceiling = min(self._first * 2 ** min(self.failures - 1, 30), self._longest)
        return random.uniform(ceiling / 2, ceiling)

    def worth_logging(self, reason: str) -> bool:
        """True for the first few different reasons, and then as an occasional reminder."""
        now = time.monotonic()
        self._logged = {old: at for old, at in self._logged.items() if now - at < _REMINDER_SECONDS}
        if reason in self._logged or len(self._logged) >= 3:
            return False
        self._logged[reason] = now
        return True
