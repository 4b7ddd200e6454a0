"""Public data sets, which live beside the checkout, and generated twins of them, which any clone has."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FOLDER = Path(__file__).parents[3] / "shared" / "data"
RETAIL_DATA = ["generated_retail", "retail"]
LABEL_NOISE = 0.05


def give_up(reason):
    """CI provides all that the tests need, so there a skip would hide a fault."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def shared_file(name):
    path = FOLDER / name
    if not path.exists():
        (give_up if FOLDER.exists() else pytest.skip)(f"needs ../shared/data/{name}")
    return path


def data_file(name, folder):
    """A gzipped CSV file. A generated one is written to `folder`."""
    if name not in _GENERATORS:
        return shared_file(f"{name}.csv.gz")
    path = folder / f"{name}.csv.gz"
    _GENERATORS[name]().to_csv(path, index=False, compression={"method": "gzip", "compresslevel": 1})
    return path


def generated_retail(rows=60_000, seed=0):
    """Invoice lines in time order, with one large country, skewed products, returns and absent customers."""
    random = np.random.default_rng(seed)
    invoices = rows // 3
    invoice = np.sort(random.integers(0, invoices, rows))
    minutes = np.sort(random.integers(0, 60 * 24 * 60, invoices))
    customers = np.where(random.random(invoices) < 0.25, np.nan, random.integers(10_000, 60_000, invoices))
    countries = ["United Kingdom", "France", "Germany", "EIRE", "Spain", "Norway", "Japan", "Malta"]
    shares = [0.85, 0.06, 0.05, 0.02, 0.01, 0.006, 0.003, 0.001]
    product = random.zipf(1.1, rows) % 4000
    names = np.array(["LANTERN", "MUG, BLUE", 'FRAME 7" WIDE', "CRÈME JUG"])
    return pd.DataFrame(
        {
            "InvoiceNo": 500_000 + invoice,
            "StockCode": [f"{20_000 + number}{'ABC'[: number % 3]}" for number in product],
            "Description": np.where(random.random(rows) < 0.003, None, names[product % len(names)]),
            "Quantity": random.geometric(0.15, rows) * np.where(random.random(rows) < 0.02, -1, 1),
            "InvoiceDate": pd.Timestamp("2010-12-01") + pd.to_timedelta(minutes[invoice], unit="min"),
            "UnitPrice": random.lognormal(0.8, 1, rows).round(2),
            "CustomerID": customers[invoice],
            "Country": random.choice(countries, invoices, p=shares)[invoice],
        }
    )


def generated_electricity(rows=20_000, seed=0):
    """Two even classes, whose boundary turns midway. No learner can be right on the flipped labels."""
    random = np.random.default_rng(seed)
    row = np.arange(rows)
    day, (price, demand) = row // 48 % 7, random.random((2, rows)).round(6)
    score = price - 0.5 + np.where(row < rows // 2, 0.4, -0.4) * (demand - 0.5) + 0.03 * (day - 3)
    is_up = (score > 0) ^ (random.random(rows) < LABEL_NOISE)
    return pd.DataFrame(
        {
            "day": [f"d{number + 1}" for number in day],
            "period": (row % 48 / 47).round(6),
            "nswprice": price,
            "nswdemand": demand,
            "label": np.where(is_up, "up", "down"),
        }
    )


_GENERATORS = {"generated_retail": generated_retail, "generated_electricity": generated_electricity}
