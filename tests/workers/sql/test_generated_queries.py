"""Generated answers beside DuckDB's. `Oracle.check` fails on any wrong value that claims to be exact."""

import random
from collections import Counter
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql import scan
from tests.support.composed_queries import ComposedQueries
from tests.support.data import RETAIL_DATA, data_file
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
        tally = compare(oracle, Queries(tables, seed=partitions).take(70))
    assert tally["exact"] > 250
    assert tally["missed"] == 0


@pytest.mark.parametrize("partitions", [1, 4, 16])
def test_bounds_hold_on_streams_that_overflow_every_sketch(tmp_path, partitions):
    coarse = 'every = "1h"\ndistinct_error = "8%"\nquantile_error = "2%"\nfrequent_error = "1%"'
    tables = shop(30_000, seed=100 + partitions, hours=48)
    with both(SHOP.replace('every = "1h"', coarse), tables, tmp_path, partitions) as oracle:
        tally = compare(oracle, Queries(tables, seed=100 + partitions).take(50))
    assert tally["held"] > 50
    assert tally["missed"] <= 0.05 * (tally["held"] + tally["missed"])


ANY_TIME, HOUR = timedelta(microseconds=1), timedelta(hours=1)
# Fine and brief beside coarse and lasting, each with only some of the fields and summaries.
SEVERAL_ROLLUPS = SHOP.replace('every = "1h"', 'every = "1h"\nkeep = "30h"', 1).replace(
    "[streams.purchases]",
    """[[streams.visits.rollups]]
every = "1d"
distinct = ["user"]
quantiles = ["spent", "items"]
[[streams.visits.rollups]]
by = ["site"]
every = "6h"
keep = "2d"
distinct = ["user"]
per = { user = ["spent", "items"] }
frequent = ["page"]
[streams.purchases]""",
)
EXPIRED = ("would cover different times", "no group can be shown")
FEW_GROUPS = SHOP.replace('every = "1h"', 'every = "12h"\nmax_groups = 3')


def in_time_order(tables):
    """But for a few rows, so that horizons rise, and some rows come too late."""

    def ordered(columns):
        delays = np.random.default_rng(0).exponential(2 * 3600e6, len(columns["ts"]))
        order = np.argsort(columns["ts"].astype(np.int64) + delays)
        return {name: column.take(order) for name, column in columns.items()}

    return {stream: ordered(columns) for stream, columns in tables.items()}


def compare_or_refuse(check, queries, *reasons):
    """How many queries were answered, and how many refused for each of the reasons that are allowed."""
    outcomes = Counter()
    for sql, keys in queries:
        try:
            check(sql, keys)
            outcomes["answered"] += 1
        except SketchwoodError as refusal:
            [reason] = [reason for reason in reasons if reason in str(refusal)] or pytest.fail(
                f"{sql}: {refusal}"
            )
            outcomes[reason] += 1
    return outcomes


def assert_no_miss(oracle, exact, two_sided):
    """The streams are too small for any sketch to estimate, so no bound is left to chance."""
    assert oracle.misses == []
    assert oracle.tally["exact"] > exact
    assert oracle.tally["two-sided"] > two_sided


@pytest.mark.parametrize(("every", "partitions"), [("1h", 1), ("1d", 4)])
def test_ranges_off_the_buckets_edges(tmp_path, every, partitions):
    tables = shop(600, seed=200 + partitions)
    with both(SHOP.replace('"1h"', f'"{every}"'), tables, tmp_path, partitions) as oracle:
        compare(oracle, Queries(tables, seed=partitions, bucket=ANY_TIME).take(80))
    assert_no_miss(oracle, exact=125, two_sided=18)


@pytest.mark.parametrize("partitions", [1, 3])
def test_groups_past_the_limit(tmp_path, partitions):
    tables = shop(600, seed=300 + partitions)
    with both(FEW_GROUPS, tables, tmp_path, partitions) as oracle:
        queries = Queries(tables, seed=partitions, bucket=ANY_TIME).take(80)
        assert compare_or_refuse(oracle.check, queries, "max_groups")["answered"] > 63
    assert_no_miss(oracle, exact=25, two_sided=100)


@pytest.mark.parametrize("partitions", [1, 3])
def test_rollups_with_different_horizons_and_buckets(tmp_path, partitions):
    tables = in_time_order(shop(900, seed=400 + partitions, hours=96))
    with both(SEVERAL_ROLLUPS, tables, tmp_path, partitions, rows_at_once=100, save_each=True) as oracle:
        queries = Queries(tables, seed=partitions, bucket=timedelta(minutes=30)).take(70)
        assert compare_or_refuse(oracle.check_covered, queries, *EXPIRED)["answered"] > 41

        def check_on_all_rows(sql, keys):
            oracle.check(sql, keys, all_groups=False)

        from_the_start = Queries(tables, seed=partitions, always="ts >= '2026-02-27'").take(50)
        assert compare_or_refuse(check_on_all_rows, from_the_start, *EXPIRED)["answered"] > 25
    assert_no_miss(oracle, exact=62, two_sided=62)


@pytest.mark.parametrize(("seed", "drop_last_report"), [(1, False), (2, True)])
def test_states_caught_in_the_middle_of_a_backfill(tmp_path, seed, drop_last_report):
    tables, shares = shop(600, seed=500 + seed), random.Random(seed)
    text = SEVERAL_ROLLUPS.replace("keep = ", "# keep = ")

    def share_read(definition):
        return 1 if definition.rollup.by == () else shares.choice([0, 0.5, 0.97, 1, 1])

    with both(text, tables, tmp_path, 3, share_read, drop_last_report=drop_last_report) as oracle:
        compare(oracle, Queries(tables, seed=seed, bucket=timedelta(minutes=30)).take(80))
    assert_no_miss(oracle, exact=0 if drop_last_report else 12, two_sided=50)


@pytest.mark.parametrize("bucket", [timedelta(hours=1), ANY_TIME])
def test_states_with_several_shards_unfolded_deltas_and_coarse_levels(tmp_path, bucket):
    tables = in_time_order(shop(700, seed=700, hours=96))
    with both(SHOP, tables, tmp_path, 2, layered=True) as oracle:
        compare(oracle, Queries(tables, seed=700, bucket=bucket).take(24))
    assert_no_miss(oracle, exact=37, two_sided=2 if bucket == ANY_TIME else -1)


def test_cells_that_a_query_folds_on_its_way_keep_their_doubts(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "_CELLS_BETWEEN_FOLDS", 8)
    tables = shop(600, seed=800)
    with both(FEW_GROUPS, tables, tmp_path, 2) as oracle:
        queries = Queries(tables, seed=800, bucket=ANY_TIME).take(24)
        assert compare_or_refuse(oracle.check, queries, "max_groups")["answered"] > 18
    assert_no_miss(oracle, exact=6, two_sided=25)


def test_bounds_hold_where_sketches_overflow_and_rows_are_in_doubt_too(tmp_path):
    coarse = (
        'every = "1h"\nmax_groups = 9\ndistinct_error = "8%"\nquantile_error = "2%"\nfrequent_error = "1%"'
    )
    tables = shop(30_000, seed=600, hours=48)
    with both(SHOP.replace('every = "1h"', coarse), tables, tmp_path, 2) as oracle:
        queries = Queries(tables, seed=600, bucket=ANY_TIME).take(40)
        assert compare_or_refuse(oracle.check, queries, "max_groups")["answered"] > 31
    assert oracle.tally["held"] > 83
    assert oracle.tally["missed"] <= 0.05 * (oracle.tally["held"] + oracle.tally["missed"])


@pytest.mark.parametrize(
    ("setting", "bucket", "two_sided"),
    [("", HOUR, -1), ("", ANY_TIME, 5), ("max_groups = 3", ANY_TIME, 20)],
)
def test_composed_queries_are_exact_or_within_bounds_that_cannot_fail(tmp_path, setting, bucket, two_sided):
    tables = shop(500, seed=900 + two_sided)
    with both(SHOP.replace('every = "1h"', f'every = "1h"\n{setting}'), tables, tmp_path, 2) as oracle:
        queries = ComposedQueries(tables, seed=two_sided, bucket=bucket).take(50)
        assert compare_or_refuse(oracle.check, queries, "max_groups")["answered"] > 42
    assert_no_miss(oracle, exact=200, two_sided=two_sided)


def test_bounds_of_composed_queries_hold_where_sketches_overflow(tmp_path):
    coarse = 'every = "1h"\ndistinct_error = "8%"\nquantile_error = "2%"\nfrequent_error = "1%"'
    tables = shop(30_000, seed=950, hours=48)
    with both(SHOP.replace('every = "1h"', coarse), tables, tmp_path, 2) as oracle:
        tally = compare(oracle, ComposedQueries(tables, seed=950).take(50))
    assert tally["held"] > 50
    assert tally["missed"] <= 0.05 * (tally["held"] + tally["missed"])


@pytest.fixture(scope="module", params=RETAIL_DATA)
def retail(request, tmp_path_factory):
    path = data_file(request.param, tmp_path_factory.mktemp("retail"))
    types = {"CustomerID": pa.float64(), "InvoiceDate": pa.timestamp("us"), "InvoiceNo": pa.string()}
    options = pyarrow.csv.ConvertOptions(column_types=types | {"StockCode": pa.string()})
    rows = pyarrow.csv.read_csv(path, convert_options=options).combine_chunks()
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


@pytest.mark.parametrize("partitions", [1, 16])
def test_a_real_shop_gives_duckdbs_answers(tmp_path, retail, partitions):
    with both(SHOP.replace('"1h"', '"1d"'), retail, tmp_path, partitions, rows_at_once=10**6) as oracle:
        oracle.agree("SELECT count(*), count(user) FROM visits")
        oracle.check("SELECT count(DISTINCT user) FROM visits")
        tally = compare(oracle, Queries(retail, seed=partitions, bucket=timedelta(days=1)).take(30))
    assert tally["exact"] > 100
    assert tally["missed"] <= 0.05 * (tally["held"] + tally["missed"])
