"""A sampler with a connection pool and durable state."""

from spystats.db import MysqlSettings
from spystats.sdk import Recorder, Sampler


class NewOrders(MysqlSettings, Sampler):
    """Counts each row of a shop's `orders` table once, across restarts, and adds up the amounts."""

    page: int = 10_000
    """The most orders to read in one run."""

    async def sample(self, out: Recorder) -> None:
        out.describe("shop.revenue", unit="EUR", description="The amounts of new orders.")
        # An id marks the place only if orders commit in the order of their ids, as with a single writer.
        orders = await self.database.fetch(
            "SELECT id, country, amount FROM orders WHERE id > %s ORDER BY id LIMIT %s",
            [out.state.get("last_id", 0), self.page],
        )
        for order_id, country, amount in orders:
            out.count("shop.orders", label=country)
            out.count("shop.revenue", amount, label=country)
            out.state["last_id"] = order_id

    async def close(self) -> None:
        await self.database.close()
