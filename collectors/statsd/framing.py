"""Finding the whole lines in a stream, however its bytes arrive."""

from spystats.sdk import Rejected
from spystats.sdk.statsd import MAX_LINE_BYTES

_PREFIX_BYTES = 4
_MAX_PACKET_BYTES = 2**20


class Framing:
    """Lines end in a newline, or come in packets that start with their length, as DogStatsD's do."""

    def __init__(self, may_be_prefixed: bool) -> None:
        self._prefixed: bool | None = None if may_be_prefixed else False
        self._rest = b""
        self._skipping = False

    @property
    def is_mid_line(self) -> bool:
        return bool(self._rest)

    def feed(self, data: bytes) -> bytes:
        """The lines that are complete. One over the limit comes out just over it, to be counted."""
        data = self._rest + data
        if self._prefixed is None and len(data) >= _PREFIX_BYTES:
            self._prefixed = data[_PREFIX_BYTES - 1] == 0  # no text has a zero byte, and no packet is that long
        if self._prefixed is None:
            self._rest = data
            return b""
        return self._packets(data) if self._prefixed else self._lines(data)

    def end(self) -> bytes:
        """A sender that closes need not finish with a newline, but it must finish its packet."""
        rest, self._rest = self._rest, b""
        if rest and self._prefixed:
            raise Rejected("the connection closed in the middle of a packet")
        return rest

    def _lines(self, data: bytes) -> bytes:
        if self._skipping:
            _, newline, data = data.partition(b"\n")
            self._skipping = not newline
        lines, _, self._rest = data.rpartition(b"\n")
        if len(self._rest) > MAX_LINE_BYTES + 1:
            lines += b"\n" + self._rest[: MAX_LINE_BYTES + 2]
            self._rest, self._skipping = b"", True
        return lines

    def _packets(self, data: bytes) -> bytes:
        packets: list[bytes] = []
        start = 0
        while len(data) - start >= _PREFIX_BYTES:
            length = int.from_bytes(data[start : start + _PREFIX_BYTES], "little")
            if length > _MAX_PACKET_BYTES and not packets:
                self._rest = b""
                raise Rejected(f"a packet of {length} bytes is over the limit of {_MAX_PACKET_BYTES}")
            stop = start + _PREFIX_BYTES + length
            if stop > len(data):
                break
            packets.append(data[start + _PREFIX_BYTES : stop])
            start = stop
        self._rest = data[start:]
        return b"\n".join(packets)
