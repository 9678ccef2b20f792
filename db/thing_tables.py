"""The tables of tracked things."""

from spystats.db.tables import Table

TABLES: list[Table] = []
