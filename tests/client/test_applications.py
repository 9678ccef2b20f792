"""The middleware and the example, under real servers."""

import http.client
import json
import os
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing, contextmanager, suppress

import pytest

from spystats.client import Client, WsgiMiddleware
from support.ports import free_port
from support.programs import ROOT
from support.waiting import wait_for

STARLETTE = """
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse, StreamingResponse
from starlette.routing import Mount, Route
from spystats.client import AsgiMiddleware, Client

async def user(request):
    return PlainTextResponse("ok")

async def stream(request):
    return StreamingResponse(iter(["a", "b"]), 206)

async def fail(request):
    raise KeyError

routes = [Route("/users/{id}", user), Route("/stream", stream), Route("/fail", fail)]
routes.append(Mount("/teams/{team}", routes=[Route("/users/{id}", user)]))
app = Starlette(routes=routes, middleware=[Middleware(AsgiMiddleware, Client(interval="1h"))])
"""


def request(port, path, method="GET"):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read()


@contextmanager
def serving(command, port, **env):
    def answers():
        assert server.poll() is None
        with suppress(OSError):
            return request(port, "/not/a/route")

    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **env}
    with subprocess.Popen([sys.executable, "-m", *map(str, command)], env=environment) as server:
        try:
            wait_for(answers, 60)
            yield
        finally:
            server.terminate()


def requests_counted(stats, key="http.requests", **options):
    rows = stats.query(key, by="method,route,status", **options)
    return {(row["method"], row["route"], row["status"]): row["value"] for row in rows}


def test_asgi_requests_are_counted_by_template_and_sent_at_shutdown(sqlite, tmp_path):
    (tmp_path / "web.py").write_text(STARLETTE)
    port = free_port()
    with serving(["uvicorn", "--app-dir", tmp_path, "--port", port, "web:app"], port, SPYSTATS_URL=sqlite.url):
        for path in (
            "/users/1",
            "/users/2",
            "/teams/red/users/3",
            "/teams/7/users/7",
            "/teams/red/x",
            "/stream",
            "/fail",
        ):
            request(port, path)
        request(port, "/users/1", "PURGE")
    with Client(sqlite.url) as stats:
        assert requests_counted(stats) == requests_counted(stats, "http.duration", agg="count")
        assert requests_counted(stats) == {
            ("GET", "/users/{id}", "200"): 2,
            ("GET", "/teams/{team}/users/{id}", "200"): 2,
            ("GET", "/teams/{team}/*", "404"): 1,
            ("GET", "/stream", "206"): 1,
            ("GET", "/fail", "500"): 1,
            ("GET", "unmatched", "404"): 1,
            ("OTHER", "/users/{id}", "405"): 1,
        }


def test_a_wsgi_response_is_timed_to_its_end_and_closed_once(sqlite, monkeypatch):
    now, closes = [0], []
    monkeypatch.setattr("spystats.client.middleware.perf_counter", lambda: now[0])

    class Body:
        def __iter__(self):
            for chunk in (b"a", b"b"):
                now[0] += 1
                yield chunk

        def close(self):
            closes.append(1)

    def app(environ, start_response):
        start_response("200 OK", [])
        return {"/stream": Body()}[environ["PATH_INFO"]]

    with Client(sqlite.url) as stats:
        wrapped = WsgiMiddleware(app, stats, key="web", route=lambda environ: environ["PATH_INFO"])
        with closing(wrapped({"REQUEST_METHOD": "GET", "PATH_INFO": "/stream"}, lambda *_: None)) as body:
            assert list(body) == [b"a", b"b"]
        with pytest.raises(KeyError):
            wrapped({"REQUEST_METHOD": "GET", "PATH_INFO": "/fail"}, lambda *_: None)
        assert requests_counted(stats, "web.duration") == {("GET", "/stream", "200"): 2000, ("GET", "/fail", "500"): 0}
    assert closes == [1]


@pytest.mark.parametrize("queued", [False, True])
def test_the_shop_counts_exactly_while_its_agent_is_killed(start_agent, mysql, tmp_path, queued):
    agent, port = start_agent(mysql.sink), free_port()
    served, done = [], threading.Event()

    def shop(customer):
        while not done.is_set():
            served.append(("view", request(port, "/products/kettle")[0]))
            served.append((customer, request(port, f"/products/pan/orders?customer={customer}&items=2", "POST")[0]))

    def report():
        return json.loads(request(port, "/report")[1])

    command = ["gunicorn", "--chdir", ROOT / "examples/app", "--preload", "--workers", 3, "--threads", 2]
    command += ["--bind", f"127.0.0.1:{port}", "--no-control-socket", "shop:app"]
    with serving(command, port, SPYSTATS_URL=agent.url, SPYSTATS_QUEUE=str(tmp_path / "queue") if queued else ""):
        customers = [threading.Thread(target=shop, args=[name]) for name in ("ann", "bob")]
        for customer in customers:
            customer.start()
        try:
            for _ in range(2):
                wait_for(lambda: agent.status()["events"]["received"])
                agent.kill()
                enough = len(served) + 50
                wait_for(lambda enough=enough: len(served) > enough)
                agent.start()
        finally:
            done.set()
            for customer in customers:
                customer.join()
        made = Counter(served)
        views, orders = made["view", 200], [made["ann", 201], made["bob", 201]]
        assert views + sum(orders) == len(served)
        wait_for(lambda: report()["sold"] == {"pan": 2 * sum(orders)} and report()["kitchen_views"] == views)
        assert report()["customers_by_orders"] == {str(count): members for count, members in Counter(orders).items()}
    with Client(agent.url, timeout=60) as stats:
        assert stats.query("shop.revenue") == [{"value": 90 * sum(orders)}]
        assert stats.query("shop.checkout", agg="count") == [{"value": sum(orders)}]
        counted = requests_counted(stats)
    assert counted["GET", "/products/<name>", "200"] == views
    assert counted["POST", "/products/<name>/orders", "201"] == sum(orders)
