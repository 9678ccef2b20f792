"""A throwaway MariaDB or MySQL 8.4 on a free loopback port."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pymysql

from support.ports import free_port
from support.programs import conda_program, program
from support.stores import MysqlStore
from support.waiting import wait_for

PASSWORD = "s3cret-pw"


def server_program(flavour):
    if flavour == "mysql":
        return conda_program("mysqld", "mysql-server=8.4")
    return program("mariadbd", "mariadb-server-core", "mariadb-client-core")


class MysqlServer:
    def __init__(self, flavour="mariadb", options=()):
        self.flavour = flavour
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="spystats-db-"))  # short enough for a unix socket
        self.socket = self.folder / "socket"
        self.process = None
        self.options = list(options)
        self._names = (f"stats{number}" for number in itertools.count(1))
        self._common = ["--no-defaults", f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"]
        self._common += ["--user=root"] if os.geteuid() == 0 else []

    def __enter__(self):
        if self.flavour == "mysql":
            install = [server_program("mysql"), *self._common, "--initialize-insecure"]
        else:
            install = [program("mariadb-install-db", "mariadb-server-core", "mariadb-client-core"), *self._common]
            install += ["--auth-root-authentication-method=normal", "--skip-test-db", "--force"]
        done = subprocess.run(install, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        self.start()
        self.admin(f"CREATE USER spy@'%' IDENTIFIED BY '{PASSWORD}'")
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def start(self):
        command = [server_program(self.flavour), *self._common, f"--port={self.port}", f"--socket={self.socket}"]
        command += ["--bind-address=127.0.0.1", "--skip-name-resolve", "--skip-log-bin", "--performance-schema=OFF"]
        command += ["--mysqlx=OFF"] if self.flavour == "mysql" else []
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen([*command, *self.options], stdout=log, stderr=log)
        wait_for(self._answers, 90, (self.folder / "log").read_text)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def connect(self, database=None):
        """As root, in UTC, with autocommit."""
        return pymysql.connect(
            unix_socket=str(self.socket),
            user="root",
            database=database,
            autocommit=True,
            charset="utf8mb4",
            init_command="SET time_zone = '+00:00'",
            ssl_disabled=True,
        )

    def admin(self, sql, parameters=None, database=None):
        with self.connect(database) as connection, connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            return list(cursor.fetchall())

    def new_store(self):
        """An empty database that the user `spy` may do anything in."""
        name = next(self._names)
        self.admin(f"CREATE DATABASE {name}")
        self.admin(f"GRANT ALL ON {name}.* TO spy@'%'")
        return MysqlStore(self, name, f"mysql://spy:{PASSWORD}@127.0.0.1:{self.port}/{name}")

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return self.admin("SELECT 1")
        except pymysql.OperationalError:
            return False
