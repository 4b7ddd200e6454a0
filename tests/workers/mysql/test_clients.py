"""Real clients list the streams, and get what HTTP gives."""

import subprocess
from base64 import b64encode
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy

from sketchwood.workers.client import Client
from tests.support.maven import class_path
from tests.support.mysql import ODD, TOKEN
from tests.support.tools import tool

BY_SITE = (
    "SELECT site, count(*) AS n, sum(spent) AS spent, count(DISTINCT user) AS users "
    "FROM visits GROUP BY 1 ORDER BY 1"
)


@pytest.fixture
def over_http(worker):
    return lambda *query: Client(url=worker.url, token=TOKEN).query(*query)


def test_the_mariadb_client(worker, over_http):
    command = [tool("mariadb"), "--no-defaults", "-h127.0.0.1", f"-P{worker.port}", f"-p{TOKEN}", "shop"]
    options = [
        "--default-character-set=utf8mb4",
        "--batch",
        "--raw",
        "--skip-column-names",
        "--show-warnings",
    ]
    script = f"SHOW DATABASES; SHOW TABLES; DESCRIBE refunds; USE shop; {BY_SITE};"
    done = subprocess.run([*command, *options], input=script, capture_output=True, encoding="utf-8")
    assert done.stderr == ""
    *lines, warning = done.stdout.splitlines()
    assert [line.split("\t")[:2] for line in lines[:5]] == [
        ["shop"], ["visits"], ["refunds"], ["ts", "datetime"], ["amount", "double"]
    ]  # fmt: skip
    assert lines[5:] == ["\t".join(map(str, row)) for row in over_http(BY_SITE).rows]
    assert "Not exact: users. lower_bound(x)" in warning


def test_pymysql(cursor, over_http):
    cursor.execute("SHOW TABLES")
    assert cursor.fetchall() == (("visits",), ("refunds",))
    cursor.execute(BY_SITE)
    answer = over_http(BY_SITE)
    assert ([each[0] for each in cursor.description], list(map(list, cursor))) == (
        answer.columns,
        answer.rows,
    )
    assert cursor.warning_count == 1
    users = "count(DISTINCT user)"
    cursor.execute(f"SELECT lower_bound({users}), upper_bound({users}) FROM visits WHERE site = %s", [ODD])
    assert list(cursor.fetchone()) == list(answer.bounds[2][3])
    cursor.execute(
        "SELECT count(*), min(ts), min(ts)::DATE, true, [1, 2], 2::HUGEINT << 70, NULL FROM visits"
    )
    (first,) = over_http("SELECT min(ts) FROM visits").rows[0]
    first = datetime.fromisoformat(first).replace(tzinfo=None)
    assert (cursor.fetchone(), cursor.warning_count) == (
        (30_000, first, first.date(), 1, "[1,2]", 2**71, None),
        0,
    )


def test_sqlalchemy_and_pandas(worker, over_http):
    engine = sqlalchemy.create_engine(f"mysql+pymysql://ann:{TOKEN}@127.0.0.1:{worker.port}/shop")
    (catalog := sqlalchemy.MetaData()).reflect(engine)
    assert sorted(catalog.tables) == ["refunds", "visits"]
    assert not sqlalchemy.inspect(engine).has_table("orders")
    visits = catalog.tables["visits"].c
    assert {each.name: each.type.python_type for each in visits} == {
        "ts": datetime, "user": str, "site": str, "spent": float, "items": int, "bought": int
    } | {"spent": visits.spent.type.python_type}  # fmt: skip
    count = sqlalchemy.func.count()
    query = sqlalchemy.select(visits.site, count).where(visits.bought == 1).group_by(visits.site)
    with engine.connect() as connection:
        rows = connection.execute(query.order_by(visits.site).limit(2).offset(1)).all()
    expected = over_http("SELECT site, count(*) FROM visits WHERE bought GROUP BY 1 ORDER BY 1").rows[1:]
    assert list(map(list, rows)) == expected
    assert pd.read_sql(BY_SITE, engine).to_numpy().tolist() == over_http(BY_SITE).rows
    engine.dispose()


def test_mysqls_jdbc_driver(can_start_brokers, worker, over_http):
    sql = (
        "SELECT site, count(*) AS n, sum(spent) AS spent FROM visits "
        "WHERE site <> ? AND ts >= ? GROUP BY 1 ORDER BY 1"
    )
    sites = ["x' OR '1' = '1", ODD]
    command = [
        "java",
        "-cp",
        class_path("com.mysql:mysql-connector-j:9.1.0"),
        Path(__file__).with_name("AskByJdbc.java"),
    ]
    url = f"jdbc:mysql://127.0.0.1:{worker.port}/shop?user=ann&password={TOKEN}"
    done = subprocess.run(
        [*command, url, sql, *(b64encode(site.encode()) for site in sites)],
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    columns = [
        "ts\tDATETIME",
        "user\tVARCHAR",
        "site\tVARCHAR",
        "spent\tDOUBLE",
        "items\tBIGINT",
        "bought\tBIT",
    ]
    rows = ["\t".join(map(str, row)) for site in sites for row in over_http(sql, [site, "2026-02-01"]).rows]
    assert len(rows) == 5
    assert done.stdout.splitlines() == ["shop", "refunds", "visits", *columns, *rows, "Not exact"] * 2
