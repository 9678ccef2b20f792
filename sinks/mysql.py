from collections.abc import AsyncIterator

from spystats.db import MysqlSettings
from spystats.sdk import ConfigError, Sink, Writer
from spystats.sinks.sql import open_writer


class Mysql(MysqlSettings, Sink):
    """`spy_stats` in MySQL, MariaDB or a cluster that speaks their protocol. Exactly once."""

    def validate(self) -> None:
        super().validate()
        if not self.login.schema:
            raise ConfigError('key "url": name the database, as in mysql://user:password@host:3306/database')

    @property
    def concurrency(self) -> int:
        return self.pool_size

    @property
    def destination(self) -> str:
        return self.location

    def open(self) -> AsyncIterator[Writer]:
        return open_writer(self.database)
