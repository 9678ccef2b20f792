"""A recorder that also holds operations on tracked things and distributions."""

from collections import defaultdict
from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext

from spystats.sdk import Bound, Recorder
from spystats.sdk.operations import THING_TAG, Change, Clear, Erase, Increment, SetValue, stamp_now
from spystats.sdk.recorder import CROWDED_BYTES
from spystats.sdk.series import SeriesRules
from spystats.sdk.tally import OPERATION_BYTES, OPERATIONS_START, Changes


class OperationRecorder(Recorder):
    _foldable: dict[Hashable, SetValue | Increment]

    def __init__(self, rules: SeriesRules, thing_rules: SeriesRules) -> None:
        """`thing_rules` must add no tags, since a thing's rows are found by having only its id."""
        super().__init__(rules)
        self._thing_rules = thing_rules
        self._metrics: dict[str, set[tuple[str, bool]]] = defaultdict(set)
        self._last_stamp = 0

    def stamp(self) -> int:
        """Later than every earlier one, even if the clock is set back."""
        with self._lock:
            self._last_stamp = max(self._last_stamp + 1, stamp_now())
            return self._last_stamp

    def drain_stamped(self, *, force: bool) -> tuple[Changes | None, int]:
        """The stamp is after every deletion that is drained, and before any that is not."""
        with self._lock:
            return self.drain(force=force), self.stamp()

    def bind_thing(self, key: str, thing: str, is_uuid: bool) -> Bound:
        """The handle of one of a thing's series. The key and the id are already checked."""
        self._metrics[key.partition(".")[0]].add((key, is_uuid))
        series = self._thing_rules.series(key, uuid=thing if is_uuid else None, tags={THING_TAG: thing})
        return Bound(self, series or b"")

    def operate(self, operation: Change, folds_by: Hashable = None) -> None:
        """Hold a checked operation. Values and increments with the same `folds_by` become one."""
        with self._lock:
            if (tally := self._tally_at(OPERATIONS_START, self.window)) is None:
                return
            operation.stamp = self.stamp()
            if (earlier := self._foldable.get(folds_by)) is not None:
                assert isinstance(operation, (SetValue, Increment))
                if isinstance(operation, SetValue) and isinstance(earlier, SetValue) and not operation.is_change:
                    earlier.value, earlier.is_change = operation.value, False
                else:
                    earlier.value += operation.value
                if isinstance(earlier, SetValue):  # an increment keeps its place, since the first `keep` holds
                    earlier.stamp = operation.stamp
                return
            tally.operations.append(operation)
            self._grow(OPERATION_BYTES)
            if isinstance(operation, (SetValue, Increment)):
                if folds_by is not None:
                    self._foldable[folds_by] = operation
            elif isinstance(operation, (Erase, Clear)):
                self._foldable = {}
            if isinstance(operation, Erase):
                self._discard_rows(operation)

    def paced(self) -> AbstractContextManager[object]:
        """To pack under. A loop that records faster than its events are packed has to wait, or would lose some."""
        return self._lock if self._bytes > 2 * CROWDED_BYTES else nullcontext()

    def _discard_rows(self, erase: Erase) -> None:
        """Operations are applied first, so rows held now would bring the thing back."""
        gone = [self.bind_thing(key, erase.thing, is_uuid).series for key, is_uuid in list(self._metrics[erase.kind])]
        self._close_series()
        for tally in self._tallies.values():
            tally.discard(gone)

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._foldable = {}
