"""A TCP proxy in front of a test's own MySQL server, which can lose things as networks do."""

import socket
import threading
from contextlib import suppress

_COMMIT = b"\x03COMMIT"
_RECEIPT = b"INSERT INTO spy_receipts"


class Proxy:
    def __init__(self, server_port):
        self.swallow_commit_replies = 0
        """How many more batches' COMMITs reach the server while their sender's connection is cut."""
        self.swallowed = 0
        self.silent = False
        """Connections stay open but carry nothing, for good: neither side learns that the other has gone."""
        self.silence_in_transaction = False
        """Turn silent just before the next batch's COMMIT, with its locks held."""
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self.port = self._listener.getsockname()[1]

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for one in self._sockets:
            _cut(one)

    def sink(self, store, settings=""):
        return store.sink.replace(f":{self._server_port}/", f":{self.port}/") + settings

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._sockets.append(client)
                try:
                    server = socket.create_connection(("127.0.0.1", self._server_port))
                except OSError:
                    _cut(client)
                    continue
                self._sockets.append(server)
                link = {"dead": False, "in_batch": False, "swallow": False}
                for source, target in ((client, server), (server, client)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(
                        target=self._pump, args=(source, target, link, source is client), daemon=True
                    ).start()

    def _pump(self, source, target, link, from_client):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                if from_client:
                    self._watch(data, link)
                elif link["swallow"]:
                    self.swallowed += 1
                    break
                link["dead"] |= self.silent
                if not link["dead"]:
                    target.sendall(data)
        _cut(source)
        if not link["dead"]:
            _cut(target)

    def _watch(self, request, link):
        link["in_batch"] |= _RECEIPT in request
        if request.endswith(_COMMIT) and link["in_batch"]:
            link["in_batch"] = False
            if self.silence_in_transaction:
                self.silence_in_transaction, self.silent = False, True
            elif self.swallow_commit_replies > 0:
                self.swallow_commit_replies -= 1
                link["swallow"] = True


def _cut(one):
    with suppress(OSError):
        one.shutdown(socket.SHUT_RDWR)
    one.close()
