from datetime import UTC, datetime, timedelta

import pytest
import trustme
from structlog.testing import capture_logs

from spystats.collectors.http_check import METRICS, HttpCheck
from spystats.sdk import ConfigError
from support.collecting import tags, undocumented, values
from support.ports import free_port


@pytest.fixture
def check(running):
    def check(url, **settings):
        """Values by the key's last part; a failure by its cause."""
        found = values(running(HttpCheck(url=url, name="shop", **settings)).sample())
        causes = {tags(cause=cause, label="shop"): cause for cause in CAUSES}
        return {causes.get(label, key.removeprefix("http_check.")): value for (key, label), value in found.items()}

    return check


CAUSES = ("status", "text", "timeout", "connection", "tls", "redirect")


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    authority = trustme.CA()
    authority.path = str(tmp_path_factory.mktemp("tls") / "ca.pem")
    authority.cert_pem.write_to_path(authority.path)
    return authority


def test_a_site_that_answers_is_up(running, site):
    rows = running(HttpCheck(url=f"{site.url}/health?key=hush")).sample()
    found = {row.stat_key: row.numeric_value for row in rows}
    assert found.pop("http_check.latency_ms") > 0
    assert found == {"http_check.up": 1, "http_check.status": 200}
    assert {row.string_value for row in rows} == {site.host}
    assert site.requests[0].path == "/health?key=hush"
    assert not undocumented("http_check", METRICS)


@pytest.mark.parametrize(
    ("answer", "settings", "cause"),
    [
        ({"status": 503}, {}, "status"),
        ({"status": 401}, {"expect_status": [401]}, None),
        ({"status": 200}, {"expect_status": [204]}, "status"),
        ({"body": "état: prêt"}, {"expect_text": "prêt$"}, None),
        (
            {"body": b"pr\xeat", "headers": {"Content-Type": "text/plain; charset=latin1"}},
            {"expect_text": "prêt"},
            None,
        ),
        ({"body": "down"}, {"expect_text": "ok"}, "text"),
        ({"body": "x" * (2**21 - 1) + "ok"}, {"expect_text": "ok"}, None),
        ({"body": "x" * 2**21}, {"expect_text": "ok"}, "text"),
        ({"raw": b"HTTP/1.0 200 OK\r\n\r\n" + b"x" * 2000, "hangs": True}, {"max_body": 1000}, None),
        ({"raw": b"HTTP/1.0 200 OK\r\n\r\nslow", "hangs": True}, {"response_timeout": "100ms"}, "timeout"),
        ({"raw": b"HTTP/1.0 200 OK\r\nContent-Length: 9\r\n\r\ncut"}, {}, "connection"),
        ({"status": 302, "headers": {"Location": "/again"}}, {}, "redirect"),
        ({"status": 302, "headers": {"Location": "/again"}}, {"follow_redirects": False}, None),
    ],
)
def test_the_answer_is_judged(running, site, answer, settings, cause):
    vars(site).update(answer)
    found = values(running(HttpCheck(url=site.url, name="shop", **settings)).sample())
    assert found["http_check.up", "shop"] == (cause is None)
    failures = {label: value for (key, label), value in found.items() if key == "http_check.failures"}
    assert failures == ({tags(cause=cause, label="shop"): 1} if cause else {})


def test_a_dead_site_is_a_reading_and_is_logged_once_without_secrets(running):
    checker = running(HttpCheck(url=f"http://ann:hush@127.0.0.1:{free_port()}/hush?key=hush"))
    with capture_logs() as logged:
        rows = checker.sample() + checker.sample()
    assert [row.numeric_value for row in rows if row.stat_key == "http_check.up"] == [0, 0]
    assert [event["reason"].rpartition(": ")[2] for event in logged] == ["connection refused"]
    assert "hush" not in f"{logged} {rows}"


def test_credentials_go_to_the_site_but_not_where_it_redirects(check, make_site):
    first, second = make_site(), make_site()
    first.status, first.headers = 307, {"Location": second.url}
    url = f"http://ann:p%40ss@{first.host}"
    assert check(url, headers={"X-Key": "hush"}, method="POST", body="ping")["up"] == 1
    [own], [other] = first.requests, second.requests
    assert (own.headers["Authorization"], own.headers["X-Key"], own.sent) == ("Basic YW5uOnBAc3M=", "hush", b"ping")
    assert (other.headers["Authorization"], other.headers["X-Key"], other.sent) == (None, None, b"")
    check(second.url, token="hush")
    assert second.requests[-1].headers["Authorization"] == "Bearer hush"


@pytest.mark.parametrize(
    ("days", "name", "trusted", "verify", "up"),
    [
        (30, "127.0.0.1", True, True, 1),
        (-3, "127.0.0.1", True, True, 0),
        (30, "other.example", True, True, 0),
        (30, "127.0.0.1", False, True, 0),
        (30, "127.0.0.1", False, False, 1),
    ],
)
def test_a_certificate_is_verified_and_its_days_are_counted(
    check, make_site, authority, days, name, trusted, verify, up
):
    site = make_site(certificate=authority.issue_cert(name, not_after=datetime.now(UTC) + timedelta(days=days)))
    found = check(site.url, tls_ca=authority.path if trusted else None, tls_verify=verify)
    assert (found["up"], found.get("tls", 0)) == (up, 1 - up)
    assert found["certificate_days"] == pytest.approx(days, abs=0.01)
    assert len(site.requests) == up


def test_a_client_certificate_is_presented(check, make_site, authority, tmp_path):
    site = make_site(certificate=authority.issue_cert("127.0.0.1"), client_authority=authority)
    authority.issue_cert("agent").private_key_and_cert_chain_pem.write_to_path(tmp_path / "agent.pem")
    assert check(site.url, tls_ca=authority.path)["up"] == 0
    assert check(site.url, tls_ca=authority.path, tls_cert=str(tmp_path / "agent.pem"))["up"] == 1


def test_a_plain_server_behind_an_https_url_is_down(check, site):
    assert check(f"https://{site.host}", response_timeout="1s")["up"] == 0


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "hush.example/metrics"},
        {"url": "ftp://hush"},
        {"url": "http://ann:hush/x@host"},
        {"token": "hush\r\nX-More: 1"},
        {"headers": {"Authorization: hush": ""}},
        {"tls_ca": "missing.pem"},
    ],
)
def test_bad_settings_are_refused_without_being_repeated(settings):
    with pytest.raises(ConfigError) as refusal:
        HttpCheck(**{"url": "http://127.0.0.1", **settings})
    assert "hush" not in str(refusal.value)
