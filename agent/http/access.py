"""Who may call the agent."""

import hmac
from functools import lru_cache

from aiohttp import web

from spystats.agent.http import HttpError
from spystats.agent.settings import HttpSettings, is_loopback

# The dashboard's files hold no data, and must load before the page can ask for the token.
_PUBLIC = frozenset(("/healthz", "/readyz", "/"))
_PUBLIC_FOLDER = "/static/"


def check_access(request: web.Request, settings: HttpSettings) -> None:
    path = request.path
    if path in _PUBLIC or path.startswith(_PUBLIC_FOLDER):
        return
    if not settings.token:
        _refuse_other_sites(request, settings)
    elif lacks_token(request, settings):
        raise HttpError(401, "this agent needs its token, as `Authorization: Bearer …`")


def lacks_token(request: web.Request, settings: HttpSettings) -> bool:
    if not settings.token:
        return False
    scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() != "bearer" or not hmac.compare_digest(
        offered.encode(errors="surrogateescape"), settings.token.reveal().encode(errors="surrogateescape")
    )


def _refuse_other_sites(request: web.Request, settings: HttpSettings) -> None:
    """With no token, a page on another site could reach a loopback agent through the user's browser."""
    headers = request.headers
    host = headers.get("Host", "localhost")
    name, is_local = _host_name(host)
    # Any site can point a name of its own at 127.0.0.1, and is then the same origin.
    if not is_local and name not in map(str.lower, settings.allowed_hosts):
        raise HttpError(403, f'the host name "{name}" is not among [http] allowed_hosts')
    # The browser's own word outranks a comparison with Host, which a proxy may have rewritten.
    if (site := headers.get("Sec-Fetch-Site")) is not None:
        foreign = site not in ("same-origin", "none")
    else:
        foreign = (origin := headers.get("Origin")) is not None and origin.partition("://")[2] != host
    if foreign:
        raise HttpError(403, "requests from pages on other sites are refused")


@lru_cache(maxsize=16)
def _host_name(host: str) -> tuple[str, bool]:
    """The name in a Host header, and whether it is loopback."""
    name = (host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]).lower()
    return name, is_loopback(name)
