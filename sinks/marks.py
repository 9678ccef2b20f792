"""Telling the rollups which hours a batch touches."""

from collections.abc import Sequence

from spystats.db import Session
from spystats.sdk import Batch, Row


async def mark_written(session: Session, batch: Batch, rows: Sequence[Row]) -> None:
    """Called in the transaction that inserts the rows."""
