import codecs
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated

import aiohttp
import msgspec

from spystats.collectors.common.http import HttpSettings
from spystats.collectors.common.recording import Metrics, breathe, describe_all, own_name
from spystats.collectors.prometheus.scrape import Scraper
from spystats.sdk import ByteSize, Recorder, Sampler, SpystatsError

METRICS: Metrics = {"prometheus.up": (None, "1 if the whole page was read, otherwise 0.")}

MAX_LINE_LENGTH = 65_536
_BYTES_AT_ONCE = 32 * 1024


class Prometheus(HttpSettings, Sampler):
    """Scrapes a Prometheus endpoint: labels become tags, and counters their increases."""

    counters: list[str] = []
    """Globs of metrics to treat as counters, whatever type the page gives them."""
    max_series: Annotated[int, msgspec.Meta(ge=1)] = 200_000
    """A scrape stops when the page has more series."""
    max_body: ByteSize = ByteSize("64MiB")
    """A scrape stops when the page is larger, after decompression."""

    _scraper: Scraper | None = None

    @property
    def time_limit(self) -> float:
        """`timeout` is the request's, so that a target that hangs is recorded as down."""
        return super().time_limit + 2

    async def sample(self, out: Recorder) -> None:
        describe_all(out, METRICS)
        instance = own_name(self, "prometheus")
        self._scraper = Scraper(self.counters, instance) if self._scraper is None else self._scraper
        self._scraper.begin(out)
        try:
            await self._read(self._scraper, out)
        except SpystatsError:
            out.gauge("prometheus.up", 0, tags={"instance": instance})
            raise
        out.gauge("prometheus.up", 1, tags={"instance": instance})

    async def _read(self, scraper: Scraper, out: Recorder) -> None:
        async with self.request(timeout=super().time_limit, accept="text/plain;version=0.0.4") as response:
            if response.status != 200:
                raise SpystatsError(f"{self.origin} answered with status {response.status}")
            if response.content_type in ("text/html", "application/json"):
                raise SpystatsError(f"{self.origin} sent {response.content_type}; does the URL lack its /metrics?")
            async with aclosing(self._lines(response, out)) as slices:
                async for lines in slices:
                    scraper.add(lines)
                    if len(scraper) > self.max_series:
                        raise SpystatsError(f"{self.origin} has more than {self.max_series} series; raise max_series")
                    await breathe(out)

    async def _lines(self, response: aiohttp.ClientResponse, out: Recorder) -> AsyncGenerator[list[str], None]:
        """Whole lines only: a body that breaks off raises before its last piece is given."""
        decode = codecs.getincrementaldecoder("utf-8-sig")("replace").decode
        size, rest = 0, ""
        async for piece in response.content.iter_chunked(_BYTES_AT_ONCE):
            size += len(piece)
            if size > self.max_body:
                raise SpystatsError(f"{self.origin} sent more than {self.max_body}; raise max_body")
            *lines, rest = (rest + decode(piece)).split("\n")
            rest = rest[: MAX_LINE_LENGTH + 1]
            # Only the first can span pieces.
            if lines and len(lines[0]) > MAX_LINE_LENGTH:
                del lines[0]
                out.drop("line_too_long")
            yield lines
        if "\r" in rest.rstrip():
            raise SpystatsError(f"{self.origin}: its lines end in CR, where the format has LF")
        if len(rest) > MAX_LINE_LENGTH:
            out.drop("line_too_long")
        elif rest and ("Content-Length" in response.headers or "Transfer-Encoding" in response.headers):
            yield [rest]
        elif rest.strip():
            raise SpystatsError(f"{self.origin}: the answer broke off in the middle of a line")
