"""Connection pools for MySQL and SQLite, and the tables. Plugins may use the pools too."""

from spystats.db.database import Database, HasDatabase, Result, Session
from spystats.db.errors import DatabaseError, Failure
from spystats.db.mysql_settings import MysqlSettings
from spystats.db.urls import open_database

__all__ = ["Database", "DatabaseError", "Failure", "HasDatabase", "MysqlSettings", "Result", "Session", "open_database"]
