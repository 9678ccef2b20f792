"""The Recorder that a collector gets, which keeps its events in step with its state through any failure."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from spystats.sdk.recorder import Recorder
from spystats.sdk.tally import Changes


class PluginRecorder(Recorder):
    word_reason: Callable[[str], str] = str
    """Set by the host: sees each rejection's reason, and returns it as it may be shown."""
    abandoned = False
    """Nothing more is handed over, as after a crash."""
    _run_uses_state = False

    @property
    def state(self) -> dict[str, Any]:
        self._run_uses_state = True
        return self._state

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self._state = state

    @contextmanager
    def one_run(self) -> Iterator[None]:
        """A sampler's run. If it looks at its state but fails before moving it on, the next run repeats its events."""
        with self.together():
            self._run_uses_state = False
            try:
                yield
            except BaseException:
                with suppress(TypeError, ValueError, RecursionError):  # the drain reports such a state
                    if self._run_uses_state and msgspec.json.encode(self._state) == self._saved_state:
                        self._discard()
                raise

    def abandon_run(self) -> None:
        """The host can wait no longer for a run, whose state may be behind or ahead of its events."""
        self.abandoned = self._run_uses_state

    # Status shows what these three are given, so it must be plain text and numbers.
    def reject(self, reason: str, events: int = 1) -> None:
        super().reject(self.word_reason(str(reason)), int(events))

    def drop(self, cause: str, events: int = 1) -> None:
        super().drop(str(cause), int(events))

    def report(self, figure: str, value: float) -> None:
        super().report(str(figure), value if type(value) is int else float(value))

    def drain(self, *, force: bool = False) -> Changes | None:
        return None if self.abandoned else super().drain(force=force)

    def _changed_state(self) -> bytes | None:
        by_the_run = self._run_uses_state
        changed = super()._changed_state()
        self._run_uses_state = by_the_run
        return changed

    def _discard(self) -> None:
        with self._lock:
            if events := self.held_events:
                self.drop("failed_run", events)
            descriptions = self._descriptions
            self._start_afresh()
            self._descriptions = descriptions
