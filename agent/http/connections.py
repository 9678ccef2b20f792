"""Limits on connections, which aiohttp leaves to a proxy."""

import asyncio
from collections.abc import Callable

from aiohttp import web

_BUSY_BODY = b'{"error":"too many connections"}'
_BUSY = (
    b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nRetry-After: 1\r\n"
    b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(_BUSY_BODY), _BUSY_BODY)
)
_BUSY_SECONDS = 0.5


class Connection(web.RequestHandler):
    """aiohttp times the wait for every request but the first."""

    def __init__(self, server: web.Server, read_timeout: float, on_slow: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(server, loop=loop, access_log=None, keepalive_timeout=read_timeout)  # type: ignore[arg-type]
        self._on_slow = on_slow
        self._first_request_due = loop.call_later(read_timeout, self._too_slow)

    def request_arrived(self) -> None:
        self._first_request_due.cancel()

    def connection_lost(self, exc: BaseException | None) -> None:
        self._first_request_due.cancel()
        super().connection_lost(exc)

    def log_exception(self, *args: object, **kwargs: object) -> None:
        """Only malformed HTTP gets here, and its sender has been told. The text may hold a token."""

    def _too_slow(self) -> None:
        self._on_slow()
        self.force_close()


class Busy(asyncio.Protocol):
    """Answers 503. It reads for a moment first, since closing on unread data would reset the connection."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        transport.write(_BUSY)
        asyncio.get_running_loop().call_later(_BUSY_SECONDS, transport.abort)
