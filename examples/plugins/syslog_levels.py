"""A listener that misses nothing during a reload."""

import asyncio
import re
import socket
from collections.abc import AsyncIterator

from spystats.sdk import Address, Listener, Recorder

SEVERITIES = ("emergency", "alert", "critical", "error", "warning", "notice", "info", "debug")
PRIORITY = re.compile(rb"<(\d{1,3})>")


class SyslogLevels(Listener):
    """Counts syslog messages that arrive by UDP, by severity."""

    address: Address = Address("127.0.0.1:5514")
    """An IPv4 address to listen on."""

    async def listen(self, out: Recorder) -> AsyncIterator[None]:
        port = self.keep(self.address, self._bind)
        counters = [out.bind("syslog.messages", label=severity) for severity in SEVERITIES]

        def receive() -> None:
            for _ in range(10_000):
                try:
                    start = port.recv(5)
                except BlockingIOError:
                    return
                if priority := PRIORITY.match(start):
                    counters[int(priority[1]) % 8].count()
                else:
                    out.reject("a syslog message starts with its priority, such as <14>")

        loop = asyncio.get_running_loop()
        loop.add_reader(port, receive)
        try:
            yield
        finally:
            loop.remove_reader(port)
            receive()

    def _bind(self) -> socket.socket:
        port = socket.socket(type=socket.SOCK_DGRAM)
        port.bind((self.address.host, self.address.port))
        port.setblocking(False)
        return port
