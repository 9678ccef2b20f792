"""The ledger as the event loop sees it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from spystats.delivery.ledger import Ledger

T = TypeVar("T")


class LedgerThread:
    """Runs operations one at a time in the order asked, so that fsync and sealing never stall the loop."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._thread = ThreadPoolExecutor(1, "ledger")

    async def __call__(self, operation: Callable[[Ledger], T]) -> T:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, self.ledger.call, lambda: operation(self.ledger))

    async def close(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self.ledger.close))
        self._thread.shutdown()
