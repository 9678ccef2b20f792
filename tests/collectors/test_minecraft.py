import json
import socketserver
import struct
import threading
from contextlib import ExitStack

import dns.asyncresolver
import dns.message
import dns.rcode
import dns.rrset
import pytest
from mcstatus import JavaServer

from spystats.collectors.minecraft import METRICS, Minecraft
from spystats.sdk import ConfigError
from support.collecting import undocumented, values
from support.ports import free_port

STATUS = {"version": {"name": "1.21", "protocol": 767}, "players": {"online": 42, "max": 100}, "description": "Café"}
RAKNET_MAGIC = bytes.fromhex("00ffff00fefefefefdfdfdfd12345678")


def with_length(data):
    """Behind its length as a VarInt."""
    length, prefix = len(data), b""
    while length >= 128:
        prefix, length = prefix + bytes([length & 127 | 128]), length >> 7
    return prefix + bytes([length]) + data


def java_answer(status):
    return with_length(b"\0" + with_length(json.dumps(status).encode()))


class Java(socketserver.StreamRequestHandler):
    def handle(self):
        handshake, request = (self.rfile.read(self.rfile.read(1)[0]) for _ in range(2))
        if handshake.endswith(struct.pack(">HB", self.server.server_address[1], 1)) and request == b"\0":
            self.wfile.write(self.server.answer)
            self.rfile.read()


class Bedrock(socketserver.BaseRequestHandler):
    def handle(self):
        ping, sender = self.request
        if ping[0] == 1 and RAKNET_MAGIC in ping:
            text = b"MCPE;Cafe;712;1.21.20;42;100;1;world;Survival;1;19132;19133;"
            pong = b"\x1c" + ping[1:9] + bytes(8) + RAKNET_MAGIC + struct.pack(">H", len(text)) + text
            sender.sendto(pong, self.client_address)


class Dns(socketserver.BaseRequestHandler):
    """Its answer is an SRV record's text, an error code, or 0 for silence."""

    def handle(self):
        query, sender = self.request
        reply = dns.message.make_response(dns.message.from_wire(query))
        if isinstance(self.server.answer, str):
            reply.answer.append(dns.rrset.from_text("_minecraft._tcp.game.test.", 60, "IN", "SRV", self.server.answer))
        elif self.server.answer:
            reply.set_rcode(self.server.answer)
        else:
            return
        sender.sendto(reply.to_wire(), self.client_address)


HANDLERS = {"java": Java, "bedrock": Bedrock, "dns": Dns}


@pytest.fixture
def serve():
    def serve(edition="java", answer=None):
        kind, handler = socketserver.TCPServer if edition == "java" else socketserver.UDPServer, HANDLERS[edition]
        server = stack.enter_context(kind(("127.0.0.1", free_port()), handler))
        server.answer = java_answer(STATUS) if answer is None else answer
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stack.callback(server.shutdown)
        return f"127.0.0.1:{server.server_address[1]}"

    with ExitStack() as stack:
        yield serve


@pytest.mark.parametrize("edition", ["java", "bedrock"])
def test_the_player_count_is_stored_as_civspy_stores_it(running, serve, edition):
    rows = running(Minecraft(address=serve(edition), edition=edition), server="lobby").sample()
    found = {row.stat_key: row.numeric_value for row in rows}
    assert found.pop("minecraft.latency_ms") > 0
    assert found == {"server.playercount": 42, "minecraft.max_players": 100, "minecraft.up": 1}
    assert {(row.server, row.world, row.uuid, row.string_value) for row in rows} == {("lobby", None, None, None)}
    assert not undocumented("minecraft", METRICS)


@pytest.mark.parametrize(("settings", "server"), [({}, "survival"), ({"server": "eu-1"}, "eu-1")])
def test_a_named_collector_names_the_server(running, serve, settings, server):
    rows = running(Minecraft(address=serve(), name="survival", **settings), server="host").sample()
    assert {row.server for row in rows} == {server}


@pytest.mark.parametrize(
    "answer",
    [
        None,
        b"",
        b"HTTP/1.1 400 Bad Request\r\n\r\n",
        java_answer([]),
        java_answer({**STATUS, "players": {"online": "x"}}),
    ],
    ids=["closed", "silent", "http", "no object", "no number"],
)
def test_a_server_that_does_not_answer_properly_is_down_and_not_empty(running, serve, answer):
    address = f"127.0.0.1:{free_port()}" if answer is None else serve(answer=answer)
    rows = running(Minecraft(address=address, response_timeout="200ms")).sample()
    assert [(row.stat_key, row.numeric_value) for row in rows] == [("minecraft.up", 0)]


@pytest.fixture
def use_dns(serve, monkeypatch):
    def use_dns(answer):
        resolver = dns.asyncresolver.Resolver(configure=False)
        resolver.port, resolver.nameservers = port_of(serve("dns", answer)), ["127.0.0.1"]
        monkeypatch.setattr(dns.asyncresolver, "default_resolver", resolver)

    return use_dns


def port_of(address):
    return int(address.partition(":")[2])


def test_an_srv_record_leads_to_the_server(running, serve, use_dns):
    use_dns(f"0 5 {port_of(serve())} localhost.")
    assert values(running(Minecraft(address="game.test")).sample())["server.playercount"] == 42


@pytest.mark.parametrize("answer", [dns.rcode.NXDOMAIN, dns.rcode.SERVFAIL, 0], ids=["none", "failing", "silent"])
def test_without_an_srv_answer_the_usual_port_is_tried(running, serve, use_dns, monkeypatch, answer):
    use_dns(answer)
    monkeypatch.setattr(JavaServer, "DEFAULT_PORT", port_of(serve()))
    # No address to the collector, but one to the system, which need ask no DNS for it.
    assert values(running(Minecraft(address="127.1", response_timeout="2s")).sample())["minecraft.up"] == 1


@pytest.mark.parametrize("address", ["", "host:port", "host:99999"])
def test_a_bad_address_is_refused(address):
    with pytest.raises(ConfigError, match="address"):
        Minecraft(address=address)
