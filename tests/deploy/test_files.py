"""The files under deploy/ must agree with the agent, and pass their own tools' checks."""

import os
import re
import shutil
import socket
import subprocess
import tomllib

import pymysql
import pytest
import yaml

from spystats.agent.config import ENVIRONMENT, load_config
from support.agents import SPYSTATS
from support.ports import free_port
from support.programs import ROOT, program
from support.stores import SqliteStore
from support.waiting import wait_for

DEPLOY = ROOT / "deploy"
DOCKERFILE = (ROOT / "Dockerfile").read_text()
UNIT = (DEPLOY / "systemd/spystats.service").read_text()
SERVICES = yaml.safe_load((DEPLOY / "compose/compose.yaml").read_text())["services"]
CONFIG_MAP, STATEFUL_SET = yaml.safe_load_all((DEPLOY / "kubernetes/sidecar.yaml").read_text())
STATE_DIR = re.search(r"^VOLUME (.+)", DOCKERFILE, re.M)[1]
VARIABLES = {*ENVIRONMENT, "SPYSTATS_STATSD", "SPYSTATS_CONFIG"}


def unit(setting):
    return re.findall(rf"^{setting}=(.*)", UNIT, re.M)


def test_the_image_gets_every_package_and_exposes_the_default_ports():
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    assert {f"!{folder}" for folder in folders} <= set((ROOT / ".dockerignore").read_text().split())
    config = load_config(None)
    statsd = next(spec.plugin for spec in config.collectors if spec.type == "statsd")
    assert f"EXPOSE {config.http.listen.port}/tcp {statsd.udp.port}/udp {statsd.tcp.port}/tcp\n" in DOCKERFILE
    assert f"ENV SPYSTATS_STATE_DIR={STATE_DIR}\n" in DOCKERFILE


@pytest.mark.parametrize(
    ("variables", "listen"),
    [
        ({}, ""),
        ({"SPYSTATS_TOKEN": ""}, ""),
        ({"SPYSTATS_TOKEN": "t"}, "0.0.0.0:8127"),
        ({"SPYSTATS_TOKEN_FILE": "f"}, "0.0.0.0:8127"),
        ({"SPYSTATS_TOKEN": "t", "SPYSTATS_LISTEN": "9000"}, "9000"),
    ],
)
def test_the_entry_point_leaves_loopback_only_with_a_token(tmp_path, variables, listen):
    (tmp_path / "spystats").symlink_to(shutil.which("printenv"))
    command = [DEPLOY / "container/entrypoint", "SPYSTATS_LISTEN"]
    shown = subprocess.run(command, env={"PATH": str(tmp_path), **variables}, capture_output=True, text=True)
    assert (shown.stdout.strip(), shown.stderr) == (listen, "")


def test_the_agent_accepts_composes_environment(monkeypatch):
    agent, db = SERVICES["spystats"], SERVICES["db"]["environment"]
    assert agent["environment"].keys() <= VARIABLES
    for name, value in agent["environment"].items():
        monkeypatch.setenv(name, value.replace("$", ""))
    config = load_config(None)
    login = config.sinks[0].plugin.login
    assert (login.hosts[0].host, login.user, login.schema) == ("db", db["MARIADB_USER"], db["MARIADB_DATABASE"])
    assert login.password.reveal() == db["MARIADB_PASSWORD"].replace("$", "")
    assert agent["volumes"] == [f"spool:{STATE_DIR}"]
    assert int(agent["stop_grace_period"].removesuffix("s")) > config.agent.shutdown_timeout


def test_compose_publishes_on_loopback_and_mounts_what_exists():
    for service in SERVICES.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        for source in (volume.partition(":")[0] for volume in service["volumes"] if volume.startswith(".")):
            assert (DEPLOY / "compose" / source).exists()
    data_source = (DEPLOY / "grafana/provisioning/datasources/spystats.yaml").read_text()
    assert set(re.findall(r"\$(\w+)", data_source)) <= SERVICES["grafana"]["environment"].keys()


def test_grafanas_account_can_only_read_whatever_its_password(mysql, flavour):
    if flavour != "mariadb":
        pytest.skip("Compose runs MariaDB")
    password = 'it\'s \\ $(odd) "é"; --'
    variables = {"MARIADB_ROOT_PASSWORD": "", "MARIADB_DATABASE": mysql.name, "READER_PASSWORD": password}
    variables |= {"MYSQL_UNIX_PORT": str(mysql.server.socket), "PATH": os.environ["PATH"]}
    subprocess.run([DEPLOY / "compose/create-reader.sh"], env=variables, check=True)
    mysql.fetch("CREATE TABLE made_later AS SELECT 7 AS n")
    login = {"user": SERVICES["grafana"]["environment"]["SPYSTATS_DB_USER"], "password": password.encode()}
    with pymysql.connect(host="127.0.0.1", port=mysql.server.port, database=mysql.name, **login) as reader:
        assert reader.query("SELECT n FROM made_later") == 1
        for sql in ("DELETE FROM made_later", "DROP TABLE made_later", "SELECT * FROM mysql.user"):
            with pytest.raises(pymysql.OperationalError, match="denied"):
                reader.query(sql)


def test_the_sidecar_runs_from_its_config_map_and_secret(make_agent, mysql, tmp_path):
    pod = STATEFUL_SET["spec"]["template"]["spec"]
    [sidecar] = pod["initContainers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in sidecar["volumeMounts"]}
    [(file_name, text)] = CONFIG_MAP["data"].items()
    assert sidecar["env"] == [{"name": "SPYSTATS_CONFIG", "value": f"{mounts['spystats-config']}/{file_name}"}]
    [claim] = STATEFUL_SET["spec"]["volumeClaimTemplates"]
    tables = tomllib.loads(text)
    assert tables["agent"]["state_dir"] == mounts[claim["metadata"]["name"]]

    agent = make_agent(http={"token": "a-token"})
    (tmp_path / "token").write_text(agent.token)
    (tmp_path / "db-url").write_text(mysql.url)
    probes = [sidecar[kind]["httpGet"] for kind in ("startupProbe", "livenessProbe")]
    assert {f"0.0.0.0:{probe['port']}" for probe in probes} == {tables["http"]["listen"]}
    for theirs, ours in [
        (mounts["spystats-secret"], tmp_path),
        (tables["agent"]["state_dir"], agent.state_dir),
        (tables["http"]["listen"], f"127.0.0.1:{agent.port}"),
        ('type = "statsd"', f'type = "statsd"\nudp = "127.0.0.1:{agent.statsd_port}"'),
    ]:
        text = text.replace(theirs, str(ours))
    agent.config.write_text(text)
    assert pod["terminationGracePeriodSeconds"] >= 30 + load_config(agent.config).agent.shutdown_timeout
    agent.start().send_udp("hits:2|c")
    assert [agent.get(probe["path"], {"Authorization": ""}).status for probe in probes] == [200, 200]
    assert agent.stop() == 0
    assert mysql.sums() == {"hits": 2}


def test_systemd_finds_the_unit_valid_and_hardened(tmp_path):
    analyze = program("systemd-analyze", "systemd")
    program("kill", "procps")
    copy = tmp_path / "spystats.service"
    copy.write_text(UNIT.replace("/opt/spystats/bin/spystats", SPYSTATS))
    verified = subprocess.run([analyze, "verify", copy], capture_output=True, text=True)
    assert (verified.returncode, "spystats" in verified.stderr) == (0, False), verified.stderr
    scored = subprocess.run([analyze, "security", "--offline=true", "--threshold=20", copy], capture_output=True)
    assert scored.returncode == 0, scored.stdout.decode()


def test_the_units_commands_report_ready_reload_and_stop(tmp_path):
    [start], [check, hang_up], [setting] = unit("ExecStart"), unit("ExecReload"), unit("Environment")
    assert int(unit("TimeoutStopSec")[0].removesuffix("s")) > load_config(None).agent.shutdown_timeout
    assert unit("SuccessExitStatus") == [str(os.EX_TEMPFAIL)]
    variables = {setting.partition("=")[0]: str(tmp_path), "NOTIFY_SOCKET": f"@spystats-{free_port()}"}
    variables |= {"SPYSTATS_LISTEN": str(free_port()), "SPYSTATS_STATSD": str(free_port())}

    def command(line):
        return line.replace("/opt/spystats/bin/spystats", SPYSTATS).split()

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(variables["NOTIFY_SOCKET"].replace("@", "\0"))
        manager.settimeout(60)
        agent = subprocess.Popen(command(start), env=variables)
        try:
            assert manager.recv(200) == b"READY=1"
            subprocess.run(command(check), env=variables, check=True)
            subprocess.run(["sh", "-c", hang_up], env={"MAINPID": str(agent.pid)}, check=True)
            assert manager.recv(200).startswith(b"RELOADING=1")
            assert manager.recv(200) == b"READY=1"
            wait_for((tmp_path / "stats.db").exists)
            agent.terminate()
            assert (manager.recv(200), agent.wait(60)) == (b"STOPPING=1", 0)
        finally:
            agent.kill()
    assert "system.cpu.cores" in SqliteStore(tmp_path / "stats.db").sums()
