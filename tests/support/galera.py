"""A throwaway MariaDB Galera cluster on loopback."""

import os
import shutil
from contextlib import ExitStack, suppress

import psutil
import pymysql

from support.mysql_server import PASSWORD, MysqlServer
from support.ports import free_port
from support.programs import program
from support.waiting import wait_for

_PROVIDER = "/usr/lib/galera/libgalera_smm.so"
# Shorter than the defaults, so that a death is noticed in a few seconds.
_TUNING = "gcache.size=32M;evs.suspect_timeout=PT3S;evs.inactive_timeout=PT10S;evs.install_timeout=PT10S"


class Node(MysqlServer):
    def __init__(self, cluster_name):
        super().__init__()
        self.cluster_name = cluster_name
        (self.folder / "data").mkdir()
        self.group_address = f"127.0.0.1:{free_port()}"
        self._transfer_ports = free_port(), free_port()
        if os.geteuid() == 0:  # root's rsync daemon, which receives the state, would run as nobody
            self._common[-1] = "--user=mysql"
            for folder in (self.folder, self.folder / "data"):
                shutil.chown(folder, "mysql")

    def configure(self, peers):
        """With no peers, it founds the cluster."""
        incremental, whole = (f"127.0.0.1:{port}" for port in self._transfer_ports)
        self.options = [
            "--binlog-format=ROW",
            "--innodb-autoinc-lock-mode=2",
            "--innodb-log-file-size=16M",
            "--wsrep-on=ON",
            f"--wsrep-provider={_PROVIDER}",
            f"--wsrep-cluster-name={self.cluster_name}",
            f"--wsrep-cluster-address=gcomm://{','.join(peer.group_address for peer in peers)}",
            f"--wsrep-node-name=node{self.port}",
            f"--wsrep-node-address={self.group_address}",
            f"--wsrep-sst-receive-address={whole}",
            f"--wsrep-provider-options=gmcast.listen_addr=tcp://{self.group_address};ist.recv_addr={incremental};{_TUNING}",
        ]

    def status(self, name):
        return self.admin("SHOW GLOBAL STATUS LIKE %s", [name])[0][1]

    def log_end(self):
        return (self.folder / "log").read_text(errors="replace")[-3000:]

    def catch_up(self):
        """Wait until it has applied all that the cluster has committed."""
        with self.connect() as connection:
            connection.query("SET wsrep_sync_wait = 1")
            connection.begin()

    def kill(self):
        """With the programs of any state transfer under way."""
        if self.process is not None and self.process.poll() is None:
            helpers = psutil.Process(self.process.pid).children(recursive=True)
            super().kill()
            for helper in helpers:
                with suppress(psutil.NoSuchProcess):
                    helper.kill()

    def _answers(self):
        with suppress(pymysql.MySQLError):
            return super()._answers()


class Galera:
    def __init__(self, size=3):
        program("wsrep_sst_rsync", "mariadb-server", "galera-4", "rsync", "lsof")
        name = f"fleet{os.getpid()}"
        self.nodes = [Node(name) for _ in range(size)]
        self._stack = ExitStack()

    def __enter__(self):
        founder, *joiners = self.nodes
        with ExitStack() as stack:
            for node in self.nodes:
                stack.push(node)
            founder.configure([])
            founder.__enter__()
            for node in joiners:
                self.rejoin(node)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def rejoin(self, node):
        node.configure([peer for peer in self.nodes if peer is not node])
        node.start()
        wait_for(lambda: node.status("wsrep_local_state_comment") == "Synced", 120, node.log_end)

    def until_whole(self):
        """A node that was expelled may have given up and exited; it is started again."""

        def is_member(node):
            if node.process.poll() is not None:
                self.rejoin(node)
            with suppress(pymysql.MySQLError):
                node.catch_up()
                return node.status("wsrep_cluster_size") == str(len(self.nodes))

        wait_for(lambda: all(map(is_member, self.nodes)), 180, lambda: "\n".join(map(Node.log_end, self.nodes)))

    def url(self, database, first=0):
        """Lists every node, starting with the given one."""
        ports = [self.nodes[(first + step) % len(self.nodes)].port for step in range(len(self.nodes))]
        return f"mysql://spy:{PASSWORD}@{','.join(f'127.0.0.1:{port}' for port in ports)}/{database}"
