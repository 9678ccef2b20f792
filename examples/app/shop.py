"""A small shop that keeps its numbers in spystats. See README.md beside it."""

from dataclasses import dataclass
from datetime import UTC, datetime

from flask import Flask, abort, request

from spystats.client import Average, Client, Count, Thing, Unavailable, Value, WsgiMiddleware

stats = Client()  # $SPYSTATS_URL and $SPYSTATS_QUEUE choose the mode


class ProductStats(Thing, kind="product", client=stats):
    views = Count(step="hour")
    order_size = Average(step="day")
    sold = Value()


@dataclass(frozen=True)
class Product:
    id: str
    shelf: str
    price: float

    stats = ProductStats.attach()


PRODUCTS = {
    product.id: product
    for product in [Product("kettle", "kitchen", 30), Product("pan", "kitchen", 45), Product("spade", "garden", 20)]
}
orders_per_customer = stats.distribution("shop.orders_per_customer", keep="30d")

for product in PRODUCTS.values():
    product.stats.tag(shelf=product.shelf)

app = Flask(__name__)
app.wsgi_app = WsgiMiddleware(app.wsgi_app, stats)


@app.get("/products/<name>")
def show(name):
    product = PRODUCTS.get(name) or abort(404)
    product.stats.views.incr()
    return {"name": product.id, "price": product.price}


@app.post("/products/<name>/orders")
def order(name):
    product = PRODUCTS.get(name) or abort(404)
    customer, items = request.args["customer"], request.args.get("items", 1, type=int)
    with stats.timer("shop.checkout"):
        stats.count("shop.revenue", product.price * items, label=product.id)
        stats.distinct("shop.customers", customer)
        product.stats.sold.incr(items)
        product.stats.order_size.set(items)
        orders_per_customer.incr(customer)
    return {"ordered": items}, 201


@app.get("/report")
def report():
    """Has all that this worker recorded, and all that the others have sent, which they do each second."""
    today = datetime.now(UTC)
    return {
        "revenue": {row["label"]: row["value"] for row in stats.query("shop.revenue", by="label", missing_ok=True)},
        "sold": ProductStats.sold.all(),
        "kitchen_views": ProductStats.views.tagged(shelf="kitchen").total(),
        "views_by_hour": ProductStats.views.vector(today.year, today.month, today.day),
        "customers_by_orders": orders_per_customer.get(),
    }


@app.errorhandler(Unavailable)
def no_report(error):
    return {"error": str(error)}, 503
