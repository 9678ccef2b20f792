"""A scripted HTTP server, a real nginx and a real node exporter, on free loopback ports."""

import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.ports import free_port
from support.programs import program
from support.waiting import wait_for


class Site(ThreadingHTTPServer):
    """Answers with `body`, `status` and `headers` as they stand, or with the bytes of `raw`."""

    def __init__(self, body=b"", certificate=None, client_authority=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.body, self.status, self.headers, self.raw = body, 200, {}, None
        self.hangs = False
        self.requests = []
        self.closing = threading.Event()
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.host}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            if client_authority:
                client_authority.configure_trust(context)
                context.verify_mode = ssl.CERT_REQUIRED
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass  # clients hang up on purpose


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        self.sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        site.requests.append(self)
        if site.raw is not None:
            self.wfile.write(site.raw)
        elif not site.hangs:
            body = site.body.encode() if isinstance(site.body, str) else site.body
            self.send_response(site.status)
            for name, value in {"Content-Type": "text/plain", "Content-Length": len(body), **site.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
        if site.hangs:
            site.closing.wait()

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def nginx(folder):
    """Yields its process and port. It logs to access.log, and as JSON to access.json."""
    port = free_port()
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"""
        daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
        http {{
            {temporary}
            log_format json escape=json '{{"at":"$time_iso8601","path":"$uri","status":$status}}';
            access_log {folder}/access.log;
            access_log {folder}/access.json json;
            server {{
                listen 127.0.0.1:{port};
                location / {{ return 200 "hello"; }}
                location /missing {{ return 404 "no"; }}
            }}
        }}
        """
    )
    with _serving([program("nginx", "nginx-light"), "-e", "stderr", "-c", folder / "nginx.conf"], port) as process:
        yield process, port


@contextmanager
def node_exporter(textfile_folder):
    """Yields its URL."""
    port = free_port()
    command = [program("prometheus-node-exporter", "prometheus-node-exporter"), "--collector.disable-defaults"]
    command += [f"--collector.{name}" for name in ("cpu", "meminfo", "netstat", "filesystem", "uname", "textfile")]
    command += [f"--web.listen-address=127.0.0.1:{port}", f"--collector.textfile.directory={textfile_folder}"]
    with _serving([*command, "--log.level=error"], port):
        yield f"http://127.0.0.1:{port}/metrics"


@contextmanager
def _serving(command, port):
    def listens():
        assert process.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(command) as process:
        try:
            wait_for(listens)
            yield process
        finally:
            process.kill()
