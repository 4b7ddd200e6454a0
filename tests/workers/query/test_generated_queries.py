"""Thousands of answers beside DuckDB's. `Oracle.check` fails on any wrong value that claims to be exact."""

from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest

from tests.support.data import shared_file
from tests.support.oracle import both
from tests.support.queries import SHOP, Queries, shop


def compare(oracle, queries):
    for sql, keys in queries:
        oracle.check(sql, keys)
    return oracle.tally


@pytest.mark.parametrize("partitions", [1, 4, 16])
def test_small_streams_give_duckdbs_answers(tmp_path, partitions):
    tables = shop(500, seed=partitions)
    with both(SHOP, tables, tmp_path, partitions) as oracle:
        tally = compare(oracle, Queries(tables, seed=partitions).take(350))
    assert tally["exact"] > 1500
    assert tally["missed"] == 0


@pytest.mark.parametrize("partitions", [1, 4, 16])
def test_bounds_hold_on_streams_that_overflow_every_sketch(tmp_path, partitions):
    coarse = 'every = "1h"\ndistinct_error = "8%"\nquantile_error = "2%"\nfrequent_error = "1%"'
    tables = shop(30_000, seed=100 + partitions, hours=48)
    with both(SHOP.replace('every = "1h"', coarse), tables, tmp_path, partitions) as oracle:
        tally = compare(oracle, Queries(tables, seed=100 + partitions).take(250))
    assert tally["held"] > 300
    assert tally["missed"] <= 0.05 * (tally["held"] + tally["missed"])


@pytest.fixture(scope="module")
def retail():
    types = {"CustomerID": pa.float64(), "InvoiceDate": pa.timestamp("us"), "InvoiceNo": pa.string()}
    options = pyarrow.csv.ConvertOptions(column_types=types | {"StockCode": pa.string()})
    rows = pyarrow.csv.read_csv(shared_file("retail.csv.gz"), convert_options=options).combine_chunks()
    column = {name: rows[name].chunk(0) for name in rows.column_names}
    visits = {
        "ts": column["InvoiceDate"],
        "user": column["CustomerID"].cast(pa.string()),
        "site": column["Country"],
        "paid": pc.greater(column["Quantity"], 0),
        "page": column["StockCode"],
        "spent": column["UnitPrice"],
        "items": column["Quantity"],
    }
    returned = pc.invert(visits["paid"])
    return {"visits": visits, "purchases": {name: visits[name].filter(returned) for name in visits}}


@pytest.mark.parametrize("partitions", [1, 4, 16])
def test_a_real_shop_gives_duckdbs_answers(tmp_path, retail, partitions):
    with both(SHOP.replace('"1h"', '"1d"'), retail, tmp_path, partitions, rows_at_once=10**6) as oracle:
        assert oracle.agree("SELECT count(*), count(DISTINCT user) FROM visits").rows == [[541_909, 4372]]
        tally = compare(oracle, Queries(retail, seed=partitions, bucket=timedelta(days=1)).take(30))
    assert tally["exact"] > 100
    assert tally["missed"] <= 0.05 * (tally["held"] + tally["missed"])
