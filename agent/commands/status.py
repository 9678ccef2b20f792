import argparse
import json
import os
import urllib.error
import urllib.request
from http.client import BadStatusLine, HTTPException
from typing import Any

from spystats.agent.commands import add_config_option
from spystats.agent.commands._config import load_part
from spystats.agent.commands._status_text import report
from spystats.sdk import SpystatsError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    parser.add_argument("--url", help="the agent's URL, with $SPYSTATS_TOKEN (default: the config's, or $SPYSTATS_URL)")
    parser.add_argument("--format", choices=["text", "json"], default="text")


def run(arguments: argparse.Namespace) -> int:
    url = arguments.url or (None if arguments.config else os.environ.get("SPYSTATS_URL"))
    token = os.environ.get("SPYSTATS_TOKEN", "")
    if not url or (arguments.config and not token):
        http = load_part(arguments.config, "http").http
        url, token = url or http.url(), http.token.reveal()
    status = _fetch(_agent_url(url), token)
    print(json.dumps(status, indent=2) if arguments.format == "json" else "\n".join(report(status)))
    return 0


def _agent_url(given: str) -> str:
    """The client's $SPYSTATS_URL may also be a list, or a database with its password."""
    url = given if "://" in given else f"http://{given}"
    if not url.startswith(("http://", "https://")) or "@" in url or "," in url:
        raise SpystatsError("expected one agent's URL, such as http://127.0.0.1:8127, in --url or $SPYSTATS_URL")
    return url.rstrip("/")


def _fetch(url: str, token: str) -> dict[str, Any]:
    if not token.isprintable():  # http.client would quote it in its error
        raise SpystatsError("the token holds a line break or another control character")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        request = urllib.request.Request(f"{url}/v1/status")
        request.add_unredirected_header("Authorization", f"Bearer {token}".encode().decode("latin-1"))
        with direct.open(request, timeout=30) as reply:
            status = json.load(reply)
    except urllib.error.HTTPError as error:
        hint = "; give its config with -c, or set SPYSTATS_TOKEN" if error.code == 401 else ""
        raise SpystatsError(f"the agent at {url} answers {error.code} {error.reason}{hint}") from None
    except (BadStatusLine, json.JSONDecodeError, UnicodeDecodeError):
        status = None
    except (OSError, ValueError, HTTPException) as error:
        raise SpystatsError(f"no agent answers at {url}: {getattr(error, 'reason', error)}") from None
    if not isinstance(status, dict) or "sinks" not in status:
        raise SpystatsError(f"what answers at {url} is not an agent's HTTP port")
    return status
