"""The config file's own tables."""

import ipaddress
import socket
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from spystats.sdk import Address, ByteSize, ConfigError, Duration, Secret, Settings

Positive = Annotated[int, msgspec.Meta(ge=1)]


class AgentSettings(Settings):
    """The agent as a whole."""

    server: str | None = None
    """For rows that name no server. Default: the host's name; "" leaves it NULL."""
    window: Duration = Duration("60s")
    """How long events are aggregated for one row. Whole seconds, up to a day."""
    state_dir: Path = Path("spystats-data")
    """Holds the spool and the default database. One agent at a time uses it."""
    plugin_dirs: list[Path] = []
    """Folders whose Python files are plugins."""
    max_series: Positive = 200_000
    """With more series than this, the open window is sealed early."""
    max_window_memory: ByteSize = ByteSize("96MiB")
    """The same for memory, which also bounds set members (70 bytes each) and long labels."""
    max_spool: ByteSize = ByteSize("2GiB")
    """With this much undelivered, senders are held back."""
    shutdown_timeout: Duration = Duration("20s")
    """How long a stopping agent delivers. The rest stays spooled."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe events to log."""
    log_format: Literal["auto", "console", "json"] = "auto"
    """With "auto", readable on a terminal and JSON otherwise."""

    def validate(self) -> None:
        if self.server is None:
            self.server = socket.gethostname()
        if not self.window.is_integer() or self.window > 86_400:
            raise ConfigError('key "window": expected whole seconds, from "1s" to "1d"')


class HttpSettings(Settings):
    """The HTTP API and the dashboard."""

    listen: Address = Address("127.0.0.1:8127")
    """Any address but loopback needs a token."""
    token: Secret = Secret()
    """Required as `Authorization: Bearer …` on everything but the health probes."""
    allowed_hosts: list[str] = []
    """Without a token: the names, besides localhost, under which a proxy reaches the agent."""
    max_body: ByteSize = ByteSize("8MiB")
    """The largest request body, after decompression."""
    max_connections: Positive = 1024
    """Further connections are answered with 503."""
    read_timeout: Duration = Duration("30s")
    """How long a sender may take over a request's headers, and again over its body."""

    def validate(self) -> None:
        if not self.token and not is_loopback(self.listen.host):
            raise ConfigError(f'listening on {self.listen} needs a "token", since other hosts can reach it')

    def url(self, port: int | None = None) -> str:
        """Where this host reaches the agent."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.listen.host, self.listen.host)
        return f"http://{Address(f'[{host}]:{port or self.listen.port}')}"


class DimensionSettings(Settings):
    """Further tag names that fill a column. The first that an event carries wins."""

    server: list[str] = []
    world: list[str] = []
    chunk_x: list[str] = []
    chunk_z: list[str] = []
    uuid: list[str] = []
    label: list[str] = []

    @property
    def aliases(self) -> dict[str, list[str]]:
        return {column: tags for column, tags in vars(self).items() if not column.startswith("_")}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
