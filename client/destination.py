"""What the client needs of an agent or a database, and choosing between them by URL."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from spystats.client.errors import Unavailable
from spystats.query.things import Read
from spystats.sdk import ConfigError, Secret
from spystats.sdk.tally import Changes

DEFAULT_URL = "http://127.0.0.1:8127"
_DATABASES = ("mysql://", "mariadb://", "sqlite:")


class Refusal(NamedTuple):
    events: int
    reason: str


class Destination(Protocol):
    """One thread at a time sends. Any number may read."""

    name: str
    """The same in every process, and free of secrets."""

    def prepare(self, changes: Changes) -> Changes:
        """Called once for each drain, in order."""

    def connect(self) -> None:
        """Raise if sending would plainly fail, while the next batch is still free to go elsewhere."""

    def send(self, key: str, changes: bytes) -> Refusal | None:
        """Store encoded changes for good. It is safe to repeat with the same key."""

    def read(self, read: Read, fresh: bool) -> Any:
        """The answer, in the types that JSON has."""

    def close(self) -> None: ...


class Unreachable(Unavailable):
    """An agent gave no answer at all, so another may be asked."""


def listed(url: str | Sequence[str] | None) -> list[str]:
    if url is None:
        url = os.environ.get("SPYSTATS_URL", "").strip() or DEFAULT_URL
    if isinstance(url, str):
        url = [url] if url.strip().startswith(_DATABASES) else url.split(",")
    if not isinstance(url, Sequence) or not all(isinstance(one, str) for one in url):
        raise ConfigError("the URL must be text, or a list of agents' URLs")
    urls = [one.strip() for one in url if one.strip()]
    if not urls:
        raise ConfigError("the URL is empty")
    if len(urls) > 1 and any(one.startswith(_DATABASES) for one in urls):
        raise ConfigError("a list of URLs must name only agents; a database's hosts go in its one URL")
    return urls


def is_direct(urls: Sequence[str]) -> bool:
    return urls[0].startswith(_DATABASES)


def factory(urls: Sequence[str], *, token: Secret, timeout: float, window: float) -> Callable[[], list[Destination]]:
    """Checks and imports now, so that making a forked child's own destinations can't fail."""
    if is_direct(urls):
        from spystats.client.direct import Direct, opener

        open_database = opener(urls[0], Path.cwd())
        name = open_database().location
        return lambda: [Direct(name, open_database, window)]

    from spystats.client.agent_link import AgentLink, AgentUrl

    if not (token.reveal().isascii() and token.reveal().isprintable()):
        raise ConfigError("the token must be printable ASCII")
    # In one order, so that all processes agree on which agent is a series' home.
    agents = sorted({AgentUrl.parse(url) for url in urls})
    return lambda: [AgentLink(agent, token, timeout, probe=len(agents) > 1) for agent in agents]
