"""Request counts and latency for ASGI and WSGI applications, by route template, method and status."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, MutableMapping
from time import perf_counter
from typing import Any

from spystats.client.client import Client
from spystats.client.errors import Warnings
from spystats.sdk.errors import explain

Scope = MutableMapping[str, Any]
"""An ASGI scope or a WSGI environment."""
Message = MutableMapping[str, Any]
Route = Callable[[Any], str | None]

UNMATCHED = "unmatched"
"""Stands for every path without a template, since a path may hold ids and anyone can invent more."""

_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT"))
_FAILED = "500"
_ABANDONED = "499"


class _Middleware:
    def __init__(
        self, app: Any, client: Client | None = None, *, key: str = "http", route: Route | None = None
    ) -> None:
        """Records `KEY.requests` and `KEY.duration`. `route` gives a request's template, for other frameworks."""
        self.app = app
        self.client = client or Client()
        self._requests, self._duration = f"{key}.requests", f"{key}.duration"
        self._route = route
        self._warnings = Warnings()

    def _template(self, scope: Scope, known: Route) -> str:
        try:
            return (self._route or known)(scope) or UNMATCHED
        except Exception as error:
            self._warnings.warn("no route template", explain(error))
            return UNMATCHED

    def _record(self, started: float, route: str, method: str, status: str) -> None:
        elapsed = (perf_counter() - started) * 1000
        tags = {"route": route, "method": method if method in _METHODS else "OTHER", "status": status}
        self.client.count(self._requests, tags=tags)
        self.client.timer(self._duration, tags=tags).observe(elapsed)


class AsgiMiddleware(_Middleware):
    """Knows the templates of Starlette and FastAPI."""

    async def __call__(
        self, scope: Scope, receive: Callable[[], Awaitable[Message]], send: Callable[[Message], Awaitable[None]]
    ) -> None:
        started, root = perf_counter(), scope.get("root_path", "")
        status: str | None = None
        recorded = scope["type"] != "http"

        def record(otherwise: str) -> None:
            nonlocal recorded
            if not recorded:
                recorded = True
                route = self._template(scope, lambda _: _starlette_route(scope, root))
                self._record(started, route, scope["method"], status or otherwise)

        async def watch(message: Message) -> None:
            nonlocal status
            kind = message["type"]
            if kind == "http.response.start":
                status = str(int(message["status"]))
            elif kind == "http.response.body" and not message.get("more_body"):
                record(_FAILED)  # now, since background tasks may keep the application busy for longer
            elif kind.startswith("lifespan.shutdown."):
                # Uvicorn ends by the signal that stopped it, so nothing runs at exit.
                await self.client.aclose()
            await send(message)

        try:
            await self.app(scope, receive, watch)
        except Exception:
            record(_FAILED)
            raise
        finally:
            record(_ABANDONED)


class WsgiMiddleware(_Middleware):
    """Knows the templates of Flask and Bottle."""

    def __call__(self, environ: Scope, start_response: Callable[..., Any]) -> Iterable[bytes]:
        started = perf_counter()
        status, route = _FAILED, None

        def watch(line: str, *rest: Any, **keywords: Any) -> Any:
            nonlocal status, route
            # Now, since Flask forgets the request before it returns.
            status, route = line[:3], self._template(environ, _wsgi_route)
            return start_response(line, *rest, **keywords)

        def record() -> None:
            self._record(started, route or self._template(environ, _wsgi_route), environ["REQUEST_METHOD"], status)

        try:
            body: Iterable[bytes] = self.app(environ, watch)
        except BaseException:
            status = _FAILED
            record()
            raise
        # Wrapping these would cost the server its Content-Length or sendfile.
        if isinstance(body, (list, tuple)) or type(body) is environ.get("wsgi.file_wrapper"):
            record()
            return body
        return _Body(body, record)


class _Body:
    """A response is over with its last chunk, or when the server closes it."""

    def __init__(self, body: Iterable[bytes], finished: Callable[[], None]) -> None:
        self._body = body
        self._finished: Callable[[], None] | None = finished

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._body:  # noqa: UP028 (`yield from` would close the body a second time)
                yield chunk
        finally:
            self._finish()

    def close(self) -> None:
        try:
            if close := getattr(self._body, "close", None):
                close()
        finally:
            self._finish()

    def _finish(self) -> None:
        finished, self._finished = self._finished, None
        if finished is not None:
            finished()


def _wsgi_route(environ: Scope) -> str | None:
    matched = getattr(environ.get("werkzeug.request"), "url_rule", None) or environ.get("bottle.route")
    return getattr(matched, "rule", None)


def _starlette_route(scope: Scope, root: str) -> str | None:
    route = scope.get("route")
    if (template := getattr(route, "path", None)) is None:
        return None
    if scope.get("root_path", "") != root:
        # The root path has grown by what the mounts matched, ids and all, so their own templates are looked up.
        mounts = _mounts(getattr(scope.get("router"), "routes", ()), route, scope["path"].removeprefix(root))
        template = ("/*" if mounts is None else mounts) + template
    return f"{template}/*" if hasattr(route, "routes") else str(template)


def _mounts(routes: Iterable[Any], wanted: object, path: str) -> str | None:
    """The templates of the mounts that lead to a route."""
    for route in routes:
        if route is wanted:
            return ""
        if hasattr(route, "routes") and hasattr(route, "path_regex") and (match := route.path_regex.match(path)):
            inner = _mounts(route.routes, wanted, f"/{match['path']}")
            return f"{route.path}{inner or ''}"
    return None
