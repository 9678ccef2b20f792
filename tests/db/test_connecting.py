"""Logins, TLS, sockets, time zones and rights."""

import pytest
import trustme

from support.agents import spystats
from support.mysql_server import PASSWORD
from support.waiting import wait_for


def sink(url, settings=""):
    return f'[[sinks]]\ntype = "mysql"\nurl = "{url}"\n{settings}'


def check(agent, **options):
    return spystats("check", "--connect", "-c", agent.config, **options)


def assert_stores(agent, store, **options):
    agent.start(**options).post({"key": "hits", "time": "2026-03-29T01:30:00Z"})
    assert agent.stop() == 0
    assert [row["stat_time"].isoformat() for row in store.rows("hits")] == ["2026-03-29T01:30:00+00:00"], agent.log


def test_a_wrong_password_is_named_never_shown_and_costs_no_event(start_agent, mysql):
    agent = start_agent(mysql.sink.replace(PASSWORD, "hunter2"))
    assert agent.post({"key": "kept"}).status == 200
    assert "Access denied for user 'spy'" in wait_for(lambda: agent.sink("mysql")["error"])
    refused = check(agent)
    assert (refused.returncode, "Access denied" in refused.stderr) == (1, True)
    shown = agent.get("/v1/status").body.decode() + agent.get("/metrics").body.decode() + refused.stderr
    agent.stop()
    assert "hunter2" not in shown + agent.log
    assert "Traceback" not in shown + agent.log
    agent.configure(mysql.sink)
    assert agent.start().stop() == 0
    assert mysql.sums() == {"kept": 1}


@pytest.mark.parametrize("way", ["variable", "file"])
def test_a_password_may_hold_anything(make_agent, mysql, way):
    password, user = "p@ss/w:rd?#é村", f"odd_{mysql.name}"
    mysql.server.admin(f"CREATE USER {user}@'%%' IDENTIFIED BY %s", [password])
    mysql.server.admin(f"GRANT ALL ON {mysql.name}.* TO {user}@'%'")
    if way == "variable":
        agent = make_agent(sink(mysql.url.replace(f"spy:{PASSWORD}", user + ":${DB_PASSWORD}")))
    else:
        agent = make_agent(sink(mysql.url.replace(f"spy:{PASSWORD}", user), 'password_file = "secret"'))
        (agent.folder / "secret").write_text(password + "\n")
    assert_stores(agent, mysql, env={"DB_PASSWORD": password})


def test_a_unix_socket(make_agent, mysql):
    assert_stores(make_agent(sink(f"mysql://root@/{mysql.name}", f'socket = "{mysql.server.socket}"')), mysql)


def test_a_missing_database_is_named(make_agent, mysql):
    url = f"mysql://root@/nowhere?socket={mysql.server.socket}"
    assert "Unknown database 'nowhere'" in check(make_agent(sink(url))).stderr


def test_times_are_right_whatever_the_zones_and_modes_of_server_and_agent(make_agent, own_server):
    own_server.admin("SET GLOBAL time_zone = '+05:30', GLOBAL sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES'")
    store = own_server.new_store()
    agent = make_agent(store.sink)
    agent.start().post({"key": "odd", "label": "a\\'b"})
    agent.stop()
    assert_stores(agent, store, env={"TZ": "America/St_Johns"})
    assert store.rows("odd")[0]["string_value"] == "a\\'b"


def test_a_running_agent_needs_no_ddl_rights(make_agent, mysql):
    user = f"plain_{mysql.name}"
    mysql.server.admin(f"CREATE USER {user}@'%' IDENTIFIED BY '{PASSWORD}'")
    mysql.server.admin(f"GRANT SELECT, INSERT, UPDATE, DELETE ON {mysql.name}.* TO {user}@'%'")
    agent = make_agent(mysql.sink.replace("spy:", f"{user}:"))
    assert "run `spystats migrate`" in check(agent).stderr
    assert check(make_agent(mysql.sink)).returncode == 0
    assert_stores(agent, mysql)


def test_tls_is_verified_and_never_silently_dropped(make_agent, own_server, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    store = own_server.new_store()

    def restart(*options):
        own_server.kill()
        own_server.options[:] = options
        own_server.start()

    restart("--tls-version=" if own_server.flavour == "mysql" else "--skip-ssl")
    assert "the server offers none" in check(make_agent(store.sink + "tls = true")).stderr

    restart(f"--ssl-cert={tmp_path}/server.pem", f"--ssl-key={tmp_path}/server.pem", "--require-secure-transport=ON")
    assert check(make_agent(store.sink)).returncode == 1
    assert "certificate verify failed" in check(make_agent(store.sink + f'tls_ca = "{tmp_path}/other.pem"')).stderr
    assert check(make_agent(store.sink + "tls = true\ntls_verify = false")).returncode == 0
    assert_stores(make_agent(store.sink + f'tls_ca = "{tmp_path}/ca.pem"'), store)


@pytest.mark.mysql_only
def test_caching_sha2_on_a_cold_cache_without_tls(make_agent, mysql):
    assert mysql.server.admin("SELECT plugin FROM mysql.user WHERE user = 'spy'") == [("caching_sha2_password",)]
    mysql.server.admin("FLUSH PRIVILEGES")
    assert_stores(make_agent(mysql.sink), mysql)
