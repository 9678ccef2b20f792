import asyncio
import re
import ssl
import time
from contextlib import suppress
from typing import Annotated, Literal

import aiohttp
import msgspec

from spystats.collectors.common.http import HttpSettings, RequestFailed
from spystats.collectors.common.recording import Metrics, describe_all, log_change, own_name
from spystats.sdk import ByteSize, Duration, Recorder, Sampler, Secret

METRICS: Metrics = {
    "http_check.up": (None, "1 if the answer was as expected, otherwise 0."),
    "http_check.status": (None, "The answer's status code."),
    "http_check.latency_ms": ("ms", "From looking up the host to the end of the body."),
    "http_check.failures": (None, "Failed checks, by cause."),
    "http_check.certificate_days": ("days", "Time until the server's certificate expires; negative once it has."),
}


class HttpCheck(HttpSettings, Sampler):
    """Whether a URL answers as expected, how fast, and when its certificate expires."""

    method: Literal["GET", "HEAD", "POST", "PUT", "OPTIONS"] = "GET"
    """The request's method."""
    body: Secret | None = None
    """The request's body. It is not sent to another host that the URL redirects to."""
    expect_status: list[Annotated[int, msgspec.Meta(ge=100, le=599)]] = []
    """The status codes that mean up. Default: any below 400."""
    expect_text: re.Pattern[str] | None = None
    """A regular expression that must occur in the body."""
    follow_redirects: bool = True
    """Judge the answer at the end of up to 10 redirects."""
    response_timeout: Duration = Duration("5s")
    """With no whole answer after this long, the URL is down."""
    max_body: ByteSize = ByteSize("1MiB")
    """How much of the body is read; more, in parts of this size, until `expect_text` is found."""

    _fault: str | None = None
    _unverified: ssl.SSLContext | None = None

    @property
    def time_limit(self) -> float:
        return max(super().time_limit, self.response_timeout + 5)

    async def sample(self, out: Recorder) -> None:
        describe_all(out, METRICS)
        label = own_name(self, "http_check") or self.origin.host_port_subcomponent
        deadline = asyncio.get_running_loop().time() + self.time_limit - 1
        fault = None
        try:
            await self._check(out, label)
        except RequestFailed as failure:
            fault = str(failure)
            out.count("http_check.failures", label=label, tags={"cause": failure.cause})
        out.gauge("http_check.up", 0 if fault else 1, label=label)
        log_change(self, self._fault, fault)
        self._fault = fault
        if self.origin.scheme == "https":
            with suppress(OSError):  # the check itself has said why
                async with asyncio.timeout_at(deadline), asyncio.timeout(self.response_timeout):
                    days = (await self._certificate_expiry() - time.time()) / 86_400
                out.gauge("http_check.certificate_days", round(days, 3), label=label)

    async def _check(self, out: Recorder, label: str | None) -> None:
        await self.tls_context()  # not part of the latency
        began = time.perf_counter()
        async with self.request(
            self.method,
            timeout=self.response_timeout,
            body=self.body.reveal() if self.body else None,
            follow_redirects=self.follow_redirects,
        ) as response:
            out.gauge("http_check.status", response.status, label=label)
            has_text = await self._read_body(response)
            out.gauge("http_check.latency_ms", round((time.perf_counter() - began) * 1000, 3), label=label)
        if not (response.status in self.expect_status if self.expect_status else response.status < 400):
            raise RequestFailed("status", f"{self.origin} answered with status {response.status}")
        if not has_text:
            raise RequestFailed("text", f"{self.origin} answered without the expected text")

    async def _read_body(self, response: aiohttp.ClientResponse) -> bool:
        """Whether it has the expected text. Each part is searched with the one before, for text that spans them."""
        before, start = b"", 0
        while True:
            try:
                part = await response.content.readexactly(self.max_body)
            except asyncio.IncompleteReadError as short:
                part = short.partial
            if not self.expect_text or self.expect_text.search(_text(before + part, response), start):
                return True
            if len(part) < self.max_body:
                return False
            before, start = part, 1 if before else 0  # past the body's start, "^" must not match

    async def _certificate_expiry(self) -> float:
        """By a handshake of its own that verifies nothing, or an expired certificate would give no figure."""
        self._unverified = self._unverified or await asyncio.to_thread(self.new_tls_context, False)
        _, writer = await asyncio.open_connection(self.origin.raw_host, self.origin.port, ssl=self._unverified)
        certificate = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
        writer.transport.abort()
        return await asyncio.to_thread(_not_after, certificate)


def _not_after(certificate: bytes) -> float:
    from cryptography import x509  # 10 MB that a plain http:// check does without

    return x509.load_der_x509_certificate(certificate).not_valid_after_utc.timestamp()


def _text(body: bytes, response: aiohttp.ClientResponse) -> str:
    try:
        return body.decode(response.charset or "utf-8", "replace")
    except LookupError:
        return body.decode(errors="replace")
