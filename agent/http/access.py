"""Who may call the agent."""

import hmac

from aiohttp import web

from spystats.agent.http import HttpError
from spystats.agent.settings import HttpSettings, is_loopback

_PROBES = ("/healthz", "/readyz")


def check_access(request: web.Request, settings: HttpSettings) -> None:
    if request.path in _PROBES:
        return
    if settings.token:
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        expected = settings.token.reveal().encode()
        if scheme.lower() != "bearer" or not hmac.compare_digest(offered.encode(errors="replace"), expected):
            raise HttpError(401, "this agent needs its token, as `Authorization: Bearer …`")
        return
    # With no token, a page on another site could reach a loopback agent through the user's browser.
    host = request.headers.get("Host", "localhost")
    name = (host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]).lower()
    if not is_loopback(name) and name not in settings.allowed_hosts:
        raise HttpError(403, f'the host name "{name}" is not among [http] allowed_hosts')
    origin = request.headers.get("Origin")
    if origin is not None and origin.partition("://")[2] != host:
        raise HttpError(403, "requests from pages on other sites are refused")
