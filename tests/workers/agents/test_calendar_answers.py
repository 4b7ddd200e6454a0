"""Days, weeks and months of rollups in a time zone, against DuckDB on the rows."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.client import Client
from tests.support.commands import invoke

ZONES = {"york": "America/New_York", "paulo": "America/Sao_Paulo", "howe": "Australia/Lord_Howe"}
ROLLUPS = {
    **{f"{name}_days": f'every = "1d", time_zone = "{zone}"' for name, zone in ZONES.items()},
    "york_months": 'every = "1mo", time_zone = "America/New_York"',
    "india_hours": 'every = "1h", time_zone = "Asia/Kolkata"',
    "weeks": 'every = "1w"',
    "quarters": 'every = "1q"',
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("calendar"), np.random.default_rng(0)
    times = np.datetime64("2018-01-01", "us") + random.integers(0, 365 * 86_400, 20_000).astype("m8[s]")
    rows = pa.table({"ts": pa.array(np.sort(times), pa.timestamp("us", "UTC")), "n": np.arange(len(times))})
    pyarrow.parquet.write_table(rows, folder / "rows.parquet")
    streams = (
        f'[streams.{name}]\ntime = "ts"\nfields.n = "integer"\nrollups = [{{ {buckets}, totals = ["n"] }}]'
        for name, buckets in ROLLUPS.items()
    )
    (pipeline := folder / "p.toml").write_text("\n".join(['name = "calendar"', *streams]))
    invoke(
        "run", pipeline, *(f"{name}={folder}/rows.parquet" for name in ROLLUPS), "--state", folder / "state"
    )
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'UTC'")
        for name in ROLLUPS:
            database.register(name, rows)
        yield Client(pipeline, state=folder / "state"), database


def totals(stream, key):
    return f"SELECT ({key})::VARCHAR AS k, count(*), sum(n) FROM {stream} GROUP BY 1 ORDER BY 1"


@pytest.mark.parametrize(
    "sql",
    [
        *(totals(f"{name}_days", f"(ts AT TIME ZONE '{zone}')::DATE") for name, zone in ZONES.items()),
        totals("york_days", "time_bucket(INTERVAL '1 day', ts, 'America/New_York')"),
        totals("york_days", "date_trunc('week', ts AT TIME ZONE 'America/New_York')"),
        totals("paulo_days", "date_trunc('month', timezone('America/Sao_Paulo', ts))"),
        totals("york_months", "date_trunc('quarter', ts AT TIME ZONE 'America/New_York')"),
        totals("india_hours", "hour(ts AT TIME ZONE 'Asia/Kolkata')"),
        totals("weeks", "date_trunc('week', ts)"),
        totals("weeks", "time_bucket(INTERVAL '2 weeks', ts)"),
        totals("quarters", "date_trunc('quarter', ts)"),
        totals("quarters", "year(ts)"),
        "SELECT count(*) FROM york_days WHERE ts >= '2018-03-11 05:00' AND ts < '2018-03-12 04:00'",
        "SELECT count(*) FROM york_days WHERE (ts AT TIME ZONE 'America/New_York')::DATE = '2018-11-04'",
    ],
)
def test_whole_buckets_give_duckdbs_answer(sources, sql):
    client, database = sources
    answer = client.query(sql)
    assert list(map(tuple, answer.rows)) == database.execute(sql).fetchall()
    assert not any(map(any, answer.bounds))


@pytest.mark.parametrize(
    "sql",
    [
        totals("york_days", "ts::DATE"),
        totals("york_months", "date_trunc('month', ts)"),
        totals("india_hours", "date_trunc('hour', ts)"),
        totals("weeks", "date_trunc('month', ts)"),
    ],
)
def test_groups_that_cut_buckets_are_refused(sources, sql):
    with pytest.raises(SketchwoodError, match="every"):
        sources[0].query(sql)
