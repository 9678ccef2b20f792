"""A sampler with a connection pool and durable state."""

from spystats.db import MysqlSettings
from spystats.sdk import Recorder, Sampler


class NewOrders(MysqlSettings, Sampler):
    """Counts each row of a shop's `orders` table once, across restarts, and adds up the amounts."""

    page: int = 10_000
    """The most new orders to read in one run."""
    overlap: int = 1_000
    """How many of the latest ids are looked at again, since an order may commit after one with a higher id."""

    async def sample(self, out: Recorder) -> None:
        out.describe("shop.revenue", unit="EUR", description="The amounts of new orders.")
        floor, counted = out.state.get("floor", 0), set(out.state.get("counted", []))
        orders = await self.database.fetch(
            "SELECT id, country, amount FROM orders WHERE id > %s ORDER BY id LIMIT %s",
            [floor, self.page + len(counted)],
        )
        for order_id, country, amount in orders:
            if order_id not in counted:
                out.count("shop.orders", label=country)
                out.count("shop.revenue", amount, label=country)
                counted.add(order_id)
        floor = max(floor, max(counted, default=0) - self.overlap)
        out.state.update(floor=floor, counted=sorted(order_id for order_id in counted if order_id > floor))

    async def close(self) -> None:
        await self.database.close()
