"""Binding the listening sockets."""

import asyncio
import ipaddress
import socket
from contextlib import suppress
from pathlib import Path

from spystats.sdk import Address, SpystatsError


async def resolve(address: Address | None, path: Path | None) -> list[Address | Path]:
    """The places to bind: every IP address that a name stands for, and the unix socket."""
    places: list[Address | Path] = [path] if path else []
    if address is not None:
        hosts = await _ip_addresses(address.host)
        places += [Address(f"[{host}]:{address.port}") for host in hosts]
    return places


def bind(place: Address | Path, kind: socket.SocketKind) -> socket.socket:
    family = socket.AF_UNIX if isinstance(place, Path) else socket.AF_INET6 if ":" in place.host else socket.AF_INET
    bound = socket.socket(family, kind)
    try:
        if isinstance(place, Path):
            _remove_leftover(place, kind)
            bound.bind(str(place))
            # Like a loopback port, it is open to every local user; its folder's mode can narrow that.
            place.chmod(0o666)
        else:
            # On UDP this option would let two agents share a port without noticing.
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
            bound.bind((place.host, place.port))
        if kind == socket.SOCK_STREAM:
            bound.listen(socket.SOMAXCONN)
    except OSError as error:
        bound.close()
        protocol = "the unix socket" if family == socket.AF_UNIX else "UDP" if kind == socket.SOCK_DGRAM else "TCP"
        raise SpystatsError(f"can't listen on {protocol} {place}: {error.strerror or error}") from None
    bound.setblocking(False)
    return bound


def close(bound: socket.socket) -> None:
    if bound.family == socket.AF_UNIX:
        with suppress(OSError):
            Path(bound.getsockname()).unlink()
    bound.close()


async def _ip_addresses(host: str) -> list[str]:
    if host == "localhost":
        return ["127.0.0.1", "::1"] if _has_ipv6_loopback() else ["127.0.0.1"]
    with suppress(ValueError):
        return [str(ipaddress.ip_address(host))]
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None)
    except OSError as error:
        raise SpystatsError(f"can't resolve {host}: {error.strerror}") from None
    return sorted({str(address[0]) for *_, address in found})


def _has_ipv6_loopback() -> bool:
    with suppress(OSError), socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as probe:
        probe.bind(("::1", 0))
        return True
    return False


def _remove_leftover(path: Path, kind: socket.SocketKind) -> None:
    """Remove a socket file that nobody listens on. Any other file stays, and makes the bind fail."""
    if path.is_socket():
        with socket.socket(socket.AF_UNIX, kind) as probe:
            try:
                probe.connect(str(path))
            except ConnectionRefusedError:
                path.unlink()
