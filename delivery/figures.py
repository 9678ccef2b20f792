"""The count of what became of accepted events: accepted = stored + pending + dropped."""

from collections import Counter

import msgspec
import structlog

from spystats.delivery.backlog import Finished, SinkBacklog

log = structlog.get_logger()


class Figures(msgspec.Struct):
    """Since the ledger was opened. `accepted` includes what it found in the spool then."""

    accepted: int = 0
    stored: int = 0
    pending: int = 0
    dropped: Counter[str] = msgspec.field(default_factory=Counter)
    open_series: int = 0
    early_seals: int = 0
    exploding_key: str | None = None
    spool_bytes: int = 0
    damaged_files: list[str] = []
    stored_rows: Counter[str] = msgspec.field(default_factory=Counter)
    dropped_rows: Counter[str] = msgspec.field(default_factory=Counter)
    backlogs: dict[str, SinkBacklog] = {}

    def count_delivery(self, sink: str, finished: Finished) -> None:
        self.stored += finished.stored_events
        self.stored_rows[sink] += finished.rows

    def count_loss(self, sink: str, finished: Finished, cause: str) -> None:
        if finished.rows and not self.dropped_rows[sink]:
            log.warning("dropping a sink's rows", sink=sink, cause=cause)
        self.stored += finished.stored_events
        self.dropped[cause] += finished.lost_events
        self.dropped_rows[sink] += finished.rows

    def write_off(self, cause: str) -> None:
        """Count as dropped whatever has gone missing from `pending`."""
        if (missing := self.accepted - self.stored - self.pending - self.dropped.total()) > 0:
            self.dropped[cause] += missing
