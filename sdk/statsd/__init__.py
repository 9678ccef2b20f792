"""StatsD and DogStatsD text, read in bulk."""

from typing import TYPE_CHECKING

from spystats.sdk.recorder import Recorder
from spystats.sdk.statsd.grammar import MAX_LINE_BYTES, Options, SignedGauges

if TYPE_CHECKING:
    from spystats.sdk.statsd.aggregator import Aggregator

__all__ = ["MAX_LINE_BYTES", "SignedGauges", "StatsdReader"]

_CHUNK_BYTES = 256 * 1024


class StatsdReader:
    """Buffers lines and hands them to a recorder before each of its drains. For one thread."""

    def __init__(self, out: Recorder, *, signed_gauges: SignedGauges = "auto", client_telemetry: bool = False) -> None:
        self._out = out
        self._options = Options(signed_gauges, client_telemetry)
        self._aggregator: Aggregator | None = None
        self._pieces: list[bytes] = []
        self._bytes = 0
        self._time = 0.0
        out.before_drain.append(self.flush)

    def feed(self, lines: bytes) -> None:
        """Take whole lines. The last one needs no newline."""
        now = self._out.clock()
        if now // 1 != self._time // 1:
            self.flush()
        self._time = now
        self._pieces.append(lines)
        self._bytes += len(lines) + 1
        if self._bytes >= _CHUNK_BYTES:
            self._parse()

    def flush(self) -> None:
        self._parse()
        if self._aggregator is not None:
            self._aggregator.hand_in()

    def close(self) -> None:
        self.flush()
        self._out.before_drain.remove(self.flush)

    def _parse(self) -> None:
        if not self._pieces:
            return
        if self._aggregator is None:
            from spystats.sdk.statsd.aggregator import Aggregator  # numpy takes 12 MB

            self._aggregator = Aggregator(self._out, self._options)
        text = b"\n".join([*self._pieces, b""])
        self._pieces, self._bytes = [], 0
        start = 0
        while start < len(text):
            stop = text.find(b"\n", start + 2 * _CHUNK_BYTES) + 1 or len(text)
            self._aggregator.add(text[start:stop], self._time)
            start = stop
