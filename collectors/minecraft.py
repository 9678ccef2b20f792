import asyncio
from contextlib import suppress
from typing import Literal

from mcstatus import BedrockServer, JavaServer
from mcstatus.responses import BedrockStatusResponse, JavaStatusResponse

from spystats.collectors.common.recording import Metrics, describe_all, log_change, own_name
from spystats.sdk import ConfigError, Duration, Recorder, Sampler
from spystats.sdk.errors import explain

METRICS: Metrics = {
    "server.playercount": ("players", "Players online."),
    "minecraft.max_players": ("players", "Players that the server has room for."),
    "minecraft.latency_ms": ("ms", "How long the status request took."),
    "minecraft.up": (None, "1 if the server answered, otherwise 0."),
}


class Minecraft(Sampler):
    """A Minecraft server's player count and latency, from the ping that the game's server list sends."""

    address: str = "localhost"
    """`host` or `host:port`, as typed into the game. A Java host without a port may have an SRV record."""
    edition: Literal["java", "bedrock"] = "java"
    """Which protocol the server speaks."""
    response_timeout: Duration = Duration("5s")
    """With no answer after this long, the server is down."""

    _fault: str | None = None

    def validate(self) -> None:
        try:
            BedrockServer.lookup(self.address)  # only parses
        except ValueError:
            raise ConfigError(f'key "address": expected "host" or "host:port", got {self.address!r}') from None

    @property
    def time_limit(self) -> float:
        return max(super().time_limit, self.response_timeout + 1)

    async def sample(self, out: Recorder) -> None:
        describe_all(out, METRICS)
        server = own_name(self, "minecraft") if self.server is None else None
        fault = None
        try:
            async with asyncio.timeout(self.response_timeout):
                status = await self._status()
        except Exception as error:  # mcstatus passes on whatever an odd answer or the DNS makes it raise
            fault = f"{self.address}: {explain(error)[:200]}"
        else:
            out.gauge("server.playercount", status.players.online, server=server)
            out.gauge("minecraft.max_players", status.players.max, server=server)
            out.gauge("minecraft.latency_ms", round(status.latency, 3), server=server)
        out.gauge("minecraft.up", 0 if fault else 1, server=server)
        log_change(self, self._fault, fault)
        self._fault = fault

    async def _status(self) -> JavaStatusResponse | BedrockStatusResponse:
        if self.edition == "bedrock":
            # A datagram may be lost, so there is time for three.
            return await BedrockServer.lookup(self.address, self.response_timeout / 3).async_status()
        return await (await self._java_server()).async_status(tries=1)

    async def _java_server(self) -> JavaServer:
        if self.address != "localhost":  # has no SRV record to ask the DNS for
            # Like the game, go on without the record if the DNS fails: the system may know the host all the same.
            with suppress(Exception):
                async with asyncio.timeout(self.response_timeout / 2):
                    return await JavaServer.async_lookup(self.address, self.response_timeout)
        return JavaServer(self.address.strip("[]"), timeout=self.response_timeout)
