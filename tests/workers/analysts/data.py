"""Seeded data for the analysts' queries. Each table has the name of its file of queries."""

import re
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

DAY = 86_400


def queries(table):
    """{name: SQL}. A query's name is the comment above it."""
    text = Path(__file__).with_name(f"{table}.sql").read_text()
    return dict(re.findall(r"^-- (.+)\n([^;]+);", text, flags=re.MULTILINE))


def duckdb_on(table, rows):
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("SET TimeZone = 'UTC'")
    connection.from_arrow(rows).create(table)
    return connection


def in_time_order(start, seconds, columns, time_field):
    microseconds = (datetime(*start, tzinfo=UTC).timestamp() + seconds) * 1000 // 1 * 1000
    times = pa.array(microseconds.astype(np.int64), pa.timestamp("us", "UTC"))
    return pa.table({time_field: times, **columns}).sort_by(time_field)


def pick(random, size, shares):
    weights = np.array(list(shares.values()), float)
    return random.choice(list(shares), size, p=weights / weights.sum())


def named(prefix, numbers):
    return np.char.add(prefix, numbers.astype(str))


def events(rows=40_000, seed=1):
    """An app's events from January to mid-March 2025. Users arrive, return less and less, and some buy."""
    random = np.random.default_rng(seed)
    users, sessions, span = rows // 4, rows // 3, 74 * DAY
    arrival = random.random(users) * span
    user_of = (random.random(sessions) ** 1.5 * users).astype(int)
    start = arrival[user_of] + random.random(sessions) ** 3 * (span - arrival[user_of])
    session = random.integers(0, sessions, rows)
    user = user_of[session]
    names = {"page_view": 55, "search": 14, "add_to_cart": 12, "checkout": 7, "purchase": 5, "signup": 7}
    event = pick(random, rows, names)
    countries = {"US": 40, "GB": 14, "DE": 12, "IN": 12, "BR": 8, "FR": 7, "JP": 5, "NZ": 2}
    source = pick(random, sessions, {"google": 35, "Facebook": 12, "facebook": 6, "email": 12, "": 35})[
        session
    ]
    pages = {"/": 30, "/pricing": 15, "/docs": 15, "/blog": 12, "/app/home": 18, "/app/settings": 10}
    columns = {
        "user_id": named("u", user),
        "session_id": named("s", session),
        "event_name": event,
        "platform": pick(random, sessions, {"web": 5, "ios": 3, "android": 2})[session],
        "country": pick(random, users, countries)[user],
        "plan": pick(random, users, {"free": 75, "pro": 20, "team": 5})[user],
        "variant": pick(random, users, {"control": 1, "treatment": 1})[user],
        "app_version": pick(random, sessions, {"2.9.4": 1, "3.0.0": 2, "3.0.1": 3, "3.1.0": 4})[session],
        "utm_source": pa.array(source, mask=source == ""),
        "page": pick(random, rows, pages),
        "duration_ms": random.lognormal(7.5, 1.1, rows).astype(int),
        "revenue": pa.array(random.lognormal(3.3, 0.8, rows).round(2), mask=event != "purchase"),
    }
    return in_time_order((2025, 1, 1), start[session] + random.random(rows) * 900, columns, "ts")


def sales(rows=40_000, seed=2):
    """Order lines from October 2024 to March 2025, with guests, discounts and returns."""
    random = np.random.default_rng(seed)
    orders, products = rows * 2 // 5, 1500
    order = random.integers(0, orders, rows)
    product = (random.random(rows) ** 3 * products).astype(int)
    categories = {"Home": 4, "Kitchen": 3, "Toys": 2, "Garden": 2, "Books": 3, "Electronics": 1}
    price = random.lognormal(2.6, 0.9, products).round(2)
    store = (random.random(orders) ** 1.4 * 12).astype(int)[order]
    customer = (random.random(orders) ** 1.5 * rows / 4).astype(int)[order]
    placed = np.sort(random.integers(0, 182, orders) * DAY + random.triangular(6, 14, 24, orders) * 3600)
    columns = {
        "order_id": 100_000 + order,
        "customer_id": pa.array(named("C", customer), mask=(random.random(orders) < 0.15)[order]),
        "sku": named("SKU-", 1000 + product),
        "category": pick(random, products, categories)[product],
        "store": named("Store ", store + 1),
        "region": np.array(["North", "South", "East", "West"])[store % 4],
        "channel": pick(random, orders, {"in_store": 6, "online": 3, "marketplace": 1})[order],
        "payment_method": pick(random, orders, {"card": 65, "cash": 15, "wallet": 15, "gift_card": 5})[order],
        "quantity": random.geometric(0.45, rows),
        "unit_price": price[product],
        "unit_cost": (price * random.uniform(0.4, 0.8, products)).round(2)[product],
        "discount": pick(random, rows, {0.0: 70, 0.05: 8, 0.1: 12, 0.2: 7, 0.5: 3}),
        "is_returned": random.random(rows) < 0.04,
    }
    return in_time_order((2024, 10, 1), placed[order] // 1, columns, "ordered_at")


def requests(rows=40_000, seed=3):
    """A web server's log of 3 to 9 March 2025, with bots, and an outage on the afternoon of the 5th."""
    random = np.random.default_rng(seed)
    seconds = random.integers(0, 7, rows) * DAY + random.triangular(0, 15, 24, rows) * 3600
    is_outage = (abs(seconds - 2 * DAY - 14.5 * 3600) < 1500) & (random.random(rows) < 0.4)
    status = pick(random, rows, {200: 800, 201: 30, 301: 25, 304: 60, 401: 15, 404: 45, 429: 10, 500: 15})
    item = random.zipf(1.3, rows) % 5000
    routes = {"/": 12, "/login": 6, "/api/cart": 10, "/api/checkout": 4, "/static/app.js": 10}
    routes |= {"/static/site.css": 6, "/api/users/#": 14, "/products/#": 26, "/search?q=term#": 12}
    agents = {
        "Mozilla/5.0 (Windows NT 10.0) Chrome/133.0 Safari/537.36": 40,
        "Mozilla/5.0 (iPhone) Version/18.3 Mobile Safari/604.1": 25,
        "Mozilla/5.0 (Linux; Android 14) Chrome/132.0 Mobile Safari/537.36": 15,
        "Mozilla/5.0 (X11; Linux) Firefox/135.0": 8,
        "Googlebot/2.1": 6,
        "AhrefsBot/7.0": 3,
        "curl/8.5.0": 3,
    }
    referrers = {"": 50, "https://search.example/?q=#": 25, "https://news.example/item/#": 10}
    referrer = np.char.replace(
        pick(random, rows, referrers | {"https://shop.example/": 15}), "#", (item % 300).astype(str)
    )
    visitor = (random.random(rows) ** 4 * rows / 3).astype(int)
    columns = {
        "host": pick(random, rows, {"web-1": 3, "web-2": 3, "web-3": 3, "web-4": 1}),
        "client_ip": [f"10.{number % 7}.{number // 250}.{number % 250}" for number in visitor],
        "method": pick(random, rows, {"GET": 82, "POST": 14, "PUT": 3, "DELETE": 1}),
        "url": np.char.replace(pick(random, rows, routes), "#", item.astype(str)),
        "status": np.where(is_outage, 503, status),
        "bytes_sent": random.lognormal(8.5, 1.5, rows).astype(int),
        "latency_ms": (random.lognormal(4.3, 0.9, rows) * np.where(is_outage, 12, 1)).round(1),
        "user_agent": pick(random, rows, agents),
        "referrer": pa.array(referrer, mask=referrer == ""),
        "cache_status": pick(random, rows, {"HIT": 55, "MISS": 35, "BYPASS": 10}),
    }
    return in_time_order((2025, 3, 3), seconds, columns, "ts")


def trips(rows=40_000, seed=4):
    """Taxi trips of April and May 2025, with a second time, a wide range of zones, and missing ratings."""
    random = np.random.default_rng(seed)
    seconds = (random.integers(0, 61, rows) * DAY + random.triangular(0, 18, 24, rows) * 3600) // 1
    distance = random.lognormal(1.2, 0.8, rows).round(2)
    minutes = distance * random.uniform(1.5, 4.5, rows) + 2
    payment = pick(random, rows, {"card": 6, "cash": 2, "app": 3})
    status = pick(random, rows, {"completed": 88, "rider_cancelled": 8, "driver_cancelled": 4})
    surge = pick(random, rows, {1.0: 75, 1.2: 12, 1.5: 9, 2.0: 4})
    fare = ((3 + 1.6 * distance + 0.3 * minutes) * surge).round(2)
    dropoff = datetime(2025, 4, 1, tzinfo=UTC).timestamp() + seconds + minutes * 60 // 1
    tip = fare * random.choice([0, 0.1, 0.15, 0.2], rows) * (payment != "cash")
    columns = {
        "dropoff_time": pa.array(dropoff.astype(np.int64) * 10**6, pa.timestamp("us", "UTC")),
        "City": pick(random, rows, {"Chicago": 5, "Austin": 2, "Denver": 2, "Miami": 3}),
        "pickup_zone": (random.random(rows) ** 2 * 120).astype(int) + 1,
        "dropoff_zone": (random.random(rows) ** 2 * 120).astype(int) + 1,
        "driver_id": (random.random(rows) ** 1.3 * 900).astype(int),
        "rider_id": named("r", (random.random(rows) ** 2 * rows / 2).astype(int)),
        "vehicle": pick(random, rows, {"standard": 7, "xl": 2, "premium": 1}),
        "status": status,
        "payment_type": payment,
        "passengers": random.geometric(0.6, rows),
        "distance_km": distance,
        "surge": surge,
        "fare": pa.array(fare, mask=status != "completed"),
        "tip": pa.array(tip.round(2), mask=status != "completed"),
        "rating": pa.array(
            pick(random, rows, {1: 2, 2: 2, 3: 6, 4: 20, 5: 70}), mask=random.random(rows) < 0.4
        ),
    }
    return in_time_order((2025, 4, 1), seconds, columns, "pickup_time")


TABLES = {"events": events, "sales": sales, "requests": requests}
LATER_TABLES = {"trips": trips}  # whose queries were first tried once those above had been dealt with
