"""An HTTP relay in front of a test's own agent, which can lose the agent's answers."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Relay:
    def __init__(self, agent):
        self.lose_answers = False
        """Batches reach the agent, and then the sender's connection is cut."""
        self.lost = 0
        relay = self

        class Handler(BaseHTTPRequestHandler):
            def forward(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                reply = agent.request(
                    self.command, self.path, body, {"Idempotency-Key": self.headers.get("Idempotency-Key", "")}
                )
                if relay.lose_answers and self.path == "/v1/batches":
                    relay.lost += 1
                    return
                self.send_response(reply.status)
                self.end_headers()
                self.wfile.write(reply.body)

            do_GET = do_POST = forward

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # the agent is down, and the sender is cut off
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
