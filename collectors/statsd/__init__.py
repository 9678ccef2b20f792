from collections.abc import AsyncIterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from socket import SOCK_DGRAM, SOCK_STREAM
from typing import Annotated

import msgspec
import structlog

from spystats.collectors.statsd.datagrams import DatagramPort
from spystats.collectors.statsd.sockets import bind, resolve
from spystats.collectors.statsd.streams import StreamPort
from spystats.sdk import Address, ByteSize, Listener, Recorder
from spystats.sdk.statsd import SignedGauges, StatsdReader

log = structlog.get_logger()


class Statsd(Listener):
    """StatsD and DogStatsD lines. With no address given, it listens on UDP and TCP at localhost:8125."""

    udp: Address | None = None
    """Where to receive datagrams. "localhost" means both 127.0.0.1 and ::1."""
    tcp: Address | None = None
    """Where to accept connections that send lines."""
    unix_datagram: Path | None = None
    """A unix datagram socket to create."""
    unix_stream: Path | None = None
    """A unix stream socket to create, for lines or DogStatsD's length-prefixed packets."""
    signed_gauges: SignedGauges = "auto"
    """What `-5|g` means. "auto": a value on a line with any DogStatsD field, otherwise a change."""
    client_telemetry: bool = False
    """Keep the `datadog.dogstatsd.client.*` metrics that Datadog's clients send unasked."""
    receive_buffer: ByteSize = ByteSize("4MiB")
    """The kernel's buffer for UDP. Linux grants at most `net.core.rmem_max`."""
    max_connections: Annotated[int, msgspec.Meta(ge=1)] = 1024
    """Per stream socket. Further senders wait, or take the place of one that has been silent for 30s."""

    def validate(self) -> None:
        if not (self.udp or self.tcp or self.unix_datagram or self.unix_stream):
            self.udp = self.tcp = Address("localhost:8125")

    async def listen(self, out: Recorder) -> AsyncIterator[None]:
        places = {
            "udp": self.udp,
            "tcp": self.tcp,
            "unix_datagram": self.unix_datagram,
            "unix_stream": self.unix_stream,
        }
        with ExitStack() as stack:
            reader = StatsdReader(out, signed_gauges=self.signed_gauges, client_telemetry=self.client_telemetry)
            stack.enter_context(closing(reader))
            udp_ports = []
            for place in await resolve(self.udp, self.unix_datagram):
                port = self.keep((SOCK_DGRAM, place), partial(_open_datagrams, place))
                stack.enter_context(port.feeding(reader, out, self.receive_buffer))
                udp_ports += [port] if port.is_udp else []
            for place in await resolve(self.tcp, self.unix_stream):
                streams = self.keep((SOCK_STREAM, place), partial(_open_streams, place))
                stack.enter_context(streams.feeding(reader, out, self.max_connections))

            def report_kernel_drops() -> None:
                out.report("kernel_udp_drops", sum(port.kernel_drops() for port in udp_ports))

            out.before_drain.append(report_kernel_drops)
            stack.callback(out.before_drain.remove, report_kernel_drops)
            log.info("listening for StatsD", **{name: str(place) for name, place in places.items() if place})
            yield


def _open_datagrams(place: Address | Path) -> DatagramPort:
    return DatagramPort(bind(place, SOCK_DGRAM))


def _open_streams(place: Address | Path) -> StreamPort:
    return StreamPort(bind(place, SOCK_STREAM))
