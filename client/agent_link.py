"""Talking to one agent over HTTP."""

import encodings.idna  # noqa: F401 (a thread that imported it on first use could be cut short by a fork)
import http.client
import select
import time
from collections.abc import Mapping
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

import msgspec

from spystats.client.destination import Refusal, Unreachable
from spystats.client.errors import Unavailable
from spystats.query import QueryError, Unanswerable, UnknownKey
from spystats.query.things import Read
from spystats.sdk import ConfigError, Secret
from spystats.sdk.encoding import decode
from spystats.sdk.errors import excerpt, explain
from spystats.sdk.tally import Changes

_PROBE_SECONDS = 2
_READ_SECONDS = 300
"""The agent has its own, shorter limit on a query."""
_AVOID_SECONDS = 10
_MOST_IDLE = 4


class AgentUrl(NamedTuple):
    scheme: str
    host: str
    port: int
    prefix: str

    @classmethod
    def parse(cls, url: str) -> Self:
        # The URL is left out of messages, since a mistyped one may hold a password.
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.port != 0 and url.isprintable() and " " not in url
            if not (usable and parts.hostname and parts.path.isascii()):
                raise ValueError
        except ValueError:
            raise ConfigError(
                "expected http://host:8127, mysql://user:password@host/database or sqlite:///file.db"
            ) from None
        if parts.username is not None or parts.query:
            raise ConfigError("an agent's URL takes no login or options; give its token as `token` or $SPYSTATS_TOKEN")
        return cls(
            parts.scheme, parts.hostname, parts.port or (80, 443)[parts.scheme == "https"], parts.path.rstrip("/")
        )

    def __str__(self) -> str:
        return f"{self.scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}{self.prefix}"


class _Reply(NamedTuple):
    status: int
    body: bytes

    @property
    def error(self) -> str | None:
        """The agent's own message; None if the answer comes from something else, such as a proxy."""
        try:
            return msgspec.json.decode(self.body, type=dict[str, str])["error"]
        except (msgspec.DecodeError, UnicodeDecodeError, KeyError):
            return None


class _Acknowledgement(msgspec.Struct):
    accepted: int


class AgentLink:
    def __init__(self, url: AgentUrl, token: Secret, timeout: float, *, probe: bool) -> None:
        """With `probe` there are other agents, so it pays to find out first whether this one is stalled."""
        self.name = str(url)
        self._url = url
        self._headers = {"Authorization": f"Bearer {token.reveal()}"} if token else {}
        self._timeout = timeout
        self._probe = probe
        self._idle: list[http.client.HTTPConnection] = []
        self._stalled_until = 0.0

    def prepare(self, changes: Changes) -> Changes:
        return changes

    def connect(self) -> None:
        if self._probe:
            reply = self._request("GET", "/readyz", None, {}, min(self._timeout, _PROBE_SECONDS))
            if reply.status != 200:
                raise Unreachable(self._describe(reply))
        else:
            self._idle.append(self._connection(self._timeout))

    def send(self, key: str, changes: bytes) -> Refusal | None:
        headers = {"Idempotency-Key": key, "Content-Type": "application/vnd.spystats.changes"}
        reply = self._request("POST", "/v1/batches", changes, headers, self._timeout)
        if reply.status == 422 and reply.error:
            return Refusal(decode(changes, Changes).events, f"{self.name}: {reply.error}")
        self._answer(reply, _Acknowledgement)
        return None

    def read(self, read: Read, fresh: bool) -> Any:
        if self._probe:
            if time.monotonic() < self._stalled_until:
                raise Unreachable(f"{self.name} is stalled")
            self.connect()
        path, headers = f"/v1/reads?fresh={str(fresh).lower()}", {"Content-Type": "application/json"}
        reply = self._request("POST", path, msgspec.json.encode(read), headers, max(self._timeout, _READ_SECONDS))
        if (fault := {400: QueryError, 404: UnknownKey, 422: Unanswerable}.get(reply.status)) and reply.error:
            raise fault(reply.error)
        return self._answer(reply, Any)

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def _answer(self, reply: _Reply, shape: Any) -> Any:
        try:
            if reply.status == 200:
                return msgspec.json.decode(reply.body, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError):
            pass
        raise Unavailable(self._describe(reply))

    def _describe(self, reply: _Reply) -> str:
        return f"{self.name} answered {reply.status}: {reply.error or excerpt(reply.body)}"

    def _request(
        self, method: str, path: str, body: bytes | None, headers: Mapping[str, str], timeout: float
    ) -> _Reply:
        connection = self._connection(timeout)
        try:
            connection.request(method, self._url.prefix + path, body, {**self._headers, **headers})
            response = connection.getresponse()
            reply = _Reply(response.status, response.read())
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise self._unreachable(error) from None
        self._stalled_until = 0
        if len(self._idle) < _MOST_IDLE:
            self._idle.append(connection)
        else:
            connection.close()
        return reply

    def _connection(self, timeout: float) -> http.client.HTTPConnection:
        while (connection := self._take_idle()) is not None:
            if connection.sock is not None:
                # An idle connection has something to read only if the agent has closed it.
                watch = select.poll()
                watch.register(connection.sock, select.POLLIN)
                if not watch.poll(0):
                    connection.sock.settimeout(timeout)
                    return connection
            connection.close()
        kind = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        connection = kind(self._url.host, self._url.port, timeout=min(timeout, self._timeout))
        try:
            connection.connect()
        except (OSError, UnicodeError) as error:
            connection.close()
            raise self._unreachable(error) from None
        connection.sock.settimeout(timeout)
        return connection

    def _take_idle(self) -> http.client.HTTPConnection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _unreachable(self, error: Exception) -> Unreachable:
        if isinstance(error, TimeoutError):
            self._stalled_until = time.monotonic() + _AVOID_SECONDS
        return Unreachable(f"{self.name}: {getattr(error, 'strerror', None) or explain(error)}")
