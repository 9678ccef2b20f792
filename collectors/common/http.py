"""How to reach a URL, without its secrets showing in any message."""

import asyncio
import os
import re
import ssl
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path

import aiohttp
from yarl import URL

from spystats.sdk import ConfigError, Secret, Settings, SpystatsError

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class RequestFailed(SpystatsError):
    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause
        """One word, such as "connection", "tls" or "timeout"."""


class HttpSettings(Settings):
    url: Secret
    """`http://` or `https://`. A `user:password@` in it is sent as basic authentication."""
    token: Secret | None = None
    """Sent as a bearer token."""
    headers: dict[str, Secret] = {}
    """Sent to the URL's own host, never to one that it redirects to."""
    tls_verify: bool = True
    """Check the server's certificate and host name."""
    tls_ca: Path | None = None
    """The authority that signed the server's certificate. Default: the system's."""
    tls_cert: Path | None = None
    """A client certificate."""
    tls_key: Path | None = None
    """The client certificate's key."""

    _tls: ssl.SSLContext | None = None

    def validate(self) -> None:
        super().validate()
        for name, value in self._own_headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise ConfigError('key "headers": a name may hold only letters, digits and dashes')
            if not value.isprintable():
                raise ConfigError(f"the {name} header holds a line break or another control character")
        for path in (self.tls_ca, self.tls_cert, self.tls_key):
            if path is not None and not path.is_file():
                raise ConfigError(f"the TLS file {path} does not exist")

    @property
    def origin(self) -> URL:
        """Scheme, host and port: the part of the URL that may be shown. Paths and queries carry tokens too."""
        return self._url.origin()

    @asynccontextmanager
    async def request(
        self,
        method: str = "GET",
        *,
        timeout: float,
        accept: str = "*/*",
        body: str | None = None,
        follow_redirects: bool = True,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """One request on a new connection. `timeout` and `RequestFailed` cover reading the body too."""
        try:
            async with (
                aiohttp.ClientSession(
                    connector=aiohttp.TCPConnector(ssl=await self.tls_context()),
                    timeout=aiohttp.ClientTimeout(total=None),
                    headers={"Accept": accept, "User-Agent": "spystats"},
                    middlewares=[self._add_own_headers],
                ) as session,
                asyncio.timeout(timeout),
                session.request(
                    method, self._url.with_user(None), data=body, allow_redirects=follow_redirects
                ) as response,
            ):
                yield response
        except (aiohttp.ClientError, OSError) as error:
            cause, reason = _explain(error, timeout)
            if cause == "tls":
                self._tls = None  # the files may have been renewed
            raise RequestFailed(cause, f"{self.origin}: {reason}") from None

    async def tls_context(self) -> ssl.SSLContext:
        if self._tls is None:
            self._tls = await asyncio.to_thread(self.new_tls_context, self.tls_verify)
        return self._tls

    def new_tls_context(self, verify: bool) -> ssl.SSLContext:
        try:
            if verify:
                context = ssl.create_default_context(cafile=self.tls_ca)
            else:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            if self.tls_cert:
                # Without a password, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(self.tls_cert, self.tls_key, password="")
        except OSError as error:
            raise SpystatsError(f"can't load the TLS files: {error}") from None
        return context

    @cached_property
    def _url(self) -> URL:
        try:
            url = URL(self.url.reveal())
            if url.scheme in ("http", "https") and url.host and url.port:
                return url
        except ValueError:
            pass
        raise ConfigError('key "url": expected http://host:port/path or https://…, with any password percent-encoded')

    @cached_property
    def _own_headers(self) -> dict[str, str]:
        headers = {}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token.reveal()}"
        elif self._url.user or self._url.password:
            login = f"{self._url.user or ''}:{self._url.password or ''}"
            headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        headers.update((name, value.reveal()) for name, value in self.headers.items())
        return headers

    async def _add_own_headers(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        there, here = request.url, self._url
        same = (there.scheme, there.host, there.port) == (here.scheme, here.host, here.port)
        upgraded = (there.scheme, there.host, there.port, here.port) == ("https", here.host, 443, 80)
        if same or upgraded:
            request.headers.update(self._own_headers)
        elif request.body:  # it may hold a secret too
            await request.update_body(b"")
            request.headers["Content-Length"] = "0"
        return await send(request)


def _explain(error: Exception, timeout: float) -> tuple[str, str]:
    """aiohttp's own messages quote the whole URL."""
    if isinstance(error, TimeoutError):
        return "timeout", f"no whole answer within {timeout:g}s"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "tls", f"bad certificate: {getattr(error.certificate_error, 'verify_message', 'not trusted')}"
    if isinstance(error, (aiohttp.ClientSSLError, ssl.SSLError)) or isinstance(error.__cause__, ssl.SSLError):
        return "tls", f"TLS failed: {getattr(error.__cause__, 'reason', None) or 'no handshake'}"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "dns", f"can't resolve {error.host}"
    if isinstance(error, OSError) and error.errno:
        return "connection", os.strerror(error.errno).lower()
    if isinstance(error, (aiohttp.TooManyRedirects, aiohttp.RedirectClientError)):
        return "redirect", "its redirects lead nowhere"
    if isinstance(error, aiohttp.ClientResponseError):
        return "protocol", "the answer is not HTTP"
    return "connection", "the answer broke off"
