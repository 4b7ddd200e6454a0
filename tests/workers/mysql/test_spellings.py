"""MySQL's SQL as dashboards write it, against DuckDB on the raw rows or a value from MySQL's manual."""

from datetime import date, datetime

import duckdb
import pyarrow as pa
import pymysql
import pytest

from tests.support.mysql import visits

RANGE = "ts >= '2026-01-02' AND ts < '2026-01-09'"
MYSQL_RANGE = (
    "ts >= STR_TO_DATE('2026-01-02 00:00:00.000000', '%Y-%m-%d %H:%i:%s.%f') "
    "AND ts < STR_TO_DATE('2026-01-09 00:00:00.000000', '%Y-%m-%d %H:%i:%s.%f')"
)
SUPERSET_GRAINS = {
    "DATE_ADD(DATE(ts), INTERVAL (HOUR(ts)*60 + MINUTE(ts)) MINUTE)": "date_trunc('minute', ts)::TIMESTAMP",
    "DATE_ADD(DATE(ts), INTERVAL HOUR(ts) HOUR)": "date_trunc('hour', ts)::TIMESTAMP",
    "DATE_ADD(ts, INTERVAL (HOUR(ts)) HOUR)": "date_trunc('hour', ts)::TIMESTAMP",
    "DATE(ts)": "ts::DATE",
    "DATE(DATE_SUB(ts, INTERVAL DAYOFWEEK(ts) - 1 DAY))": "ts::DATE - dayofweek(ts)::INT",
    "DATE(DATE_SUB(ts, INTERVAL DAYOFWEEK(DATE_SUB(ts, INTERVAL 1 DAY)) - 1 DAY))": (
        "date_trunc('week', ts)::DATE"
    ),
    "DATE(DATE_SUB(ts, INTERVAL DAYOFMONTH(ts) - 1 DAY))": "date_trunc('month', ts)::DATE",
    "MAKEDATE(YEAR(ts), 1) + INTERVAL QUARTER(ts) QUARTER - INTERVAL 1 QUARTER": (
        "date_trunc('quarter', ts)::TIMESTAMP"
    ),
    "DATE(DATE_SUB(ts, INTERVAL DAYOFYEAR(ts) - 1 DAY))": "date_trunc('year', ts)::DATE",
}
PAIRS = [
    *(
        (
            f"SELECT {theirs} AS `__timestamp`, sum(spent) AS `SUM(spent)` FROM shop.visits "
            f"GROUP BY {theirs} ORDER BY 1",
            f"SELECT {ours}, sum(spent) FROM visits GROUP BY 1 ORDER BY 1",
        )
        for theirs, ours in SUPERSET_GRAINS.items()
    ),
    (  # Grafana's $__timeGroupAlias(ts, '5m') and $__timeFilter(ts)
        """SELECT UNIX_TIMESTAMP(ts) DIV 300 * 300 AS "time", site AS metric, count(*) FROM shop.visits
        WHERE ts BETWEEN FROM_UNIXTIME(1767312000) AND FROM_UNIXTIME(1767916799) GROUP BY 1, 2
        ORDER BY 1, 2""",
        f"SELECT epoch(ts)::BIGINT // 300 * 300, site, count(*) FROM visits WHERE {RANGE} "
        "GROUP BY 1, 2 ORDER BY 1, 2",
    ),
    (  # a Superset chart with a limit on its series
        f"""SELECT DATE(ts) AS ts, site AS site, COUNT(*) AS count FROM shop.visits INNER JOIN (
          SELECT site AS site__, COUNT(*) AS mme_inner__ FROM shop.visits WHERE {MYSQL_RANGE}
          GROUP BY site ORDER BY mme_inner__ DESC LIMIT 2) AS series_limit ON site = site__
        WHERE {MYSQL_RANGE} GROUP BY DATE(ts), site ORDER BY 1, 2 LIMIT 10000""",
        f"""SELECT ts::DATE, site, count(*) FROM visits WHERE {RANGE} AND site IN (
          SELECT site FROM visits WHERE {RANGE} GROUP BY 1 ORDER BY count(*) DESC LIMIT 2)
          GROUP BY 1, 2 ORDER BY 1, 2""",
    ),
    (  # a Superset chart of a virtual dataset
        """SELECT site AS site, AVG(spent) AS `AVG(spent)` FROM (SELECT * FROM visits
        WHERE bought) AS virtual_table
        GROUP BY site ORDER BY `AVG(spent)` DESC LIMIT 1, 100""",
        "SELECT site, avg(spent) FROM visits WHERE bought GROUP BY 1 ORDER BY 2 DESC OFFSET 1",
    ),
    (  # Metabase's months and weekdays
        """# by month
        SELECT STR_TO_DATE(CONCAT(DATE_FORMAT(`visits`.`ts`, '%Y-%m'), '-01'), '%Y-%m-%d') AS `ts`,
        DAYOFWEEK(`shop`.`visits`.`ts`), CAST(SUM(`items`) AS SIGNED) FROM `visits`
        GROUP BY 1, 2 ORDER BY 1, 2""",
        "SELECT date_trunc('month', ts)::TIMESTAMP, dayofweek(ts) + 1, sum(items) FROM visits "
        "GROUP BY 1, 2 ORDER BY 1, 2",
    ),
    (
        r"SELECT site, count(*) FROM visits WHERE site REGEXP '^\w+s$' GROUP BY ALL "
        "QUALIFY rank() OVER (ORDER BY site) = 1",
        "SELECT site, count(*) FROM visits WHERE site = 'Apps' GROUP BY 1",
    ),
]


@pytest.fixture(scope="module")
def raw():
    database = duckdb.connect()
    database.execute("SET TimeZone = 'UTC'")
    database.register("visits", pa.Table.from_batches([visits()]))
    return database


@pytest.mark.parametrize(("mysql", "expected"), PAIRS)
def test_a_dashboards_query_agrees_with_duckdb(cursor, raw, mysql, expected):
    cursor.execute(mysql)
    assert list(cursor) == raw.sql(expected).fetchall()
    assert cursor.rowcount > 0


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("-5 DIV 2", -2),
        ("5.5 DIV 2", 2),
        ("UNIX_TIMESTAMP('2015-11-13 10:20:19')", 1447410019),
        ("DATE_FORMAT('2009-10-04 22:23:00', '%W %M %Y %H:%i:%s')", "Sunday October 2009 22:23:00"),
        ("DATEDIFF('2007-12-31 23:59:59', '2007-12-30')", 1),
        ("TIMESTAMPDIFF(MONTH, '2003-02-01', '2003-05-01')", 3),
        ("DATE_SUB(DATE '1998-01-02', INTERVAL 31 DAY)", datetime(1997, 12, 2)),
        ("CONVERT_TZ('2004-01-01 12:00:00', '+00:00', 'Europe/Paris')", datetime(2004, 1, 1, 13)),
        ("CONVERT_TZ('2004-01-01 12:00:00', '+00:00', '+10:00')", datetime(2004, 1, 1, 22)),
        ("CONVERT_TZ('2004-01-01 12:00:00', '-03:30', '+00:00')", datetime(2004, 1, 1, 15, 30)),
        ("NULL <=> NULL FROM DUAL", 1),
        ("DAYOFWEEK(DATE '2007-02-03')", 7),
        ("WEEKDAY(DATE '2007-11-06')", 1),
        ("WEEK(DATE '2008-02-20')", 7),
        ("MAKEDATE(2011, 32)", date(2011, 2, 1)),
        ("LOCATE('bar', 'foobarbar')", 4),
        (r"'a\'b\\c' || '#?'", "a'b\\c#?"),
        ("@@session.time_zone", "UTC"),
        ("DATABASE()", "shop"),
    ],
)
def test_an_expression_has_mysqls_value(cursor, expression, value):
    cursor.execute(f"SELECT {expression}")
    assert cursor.fetchall() == ((value,),)


@pytest.mark.parametrize(
    "probe", ["SELECT * FROM visits LIMIT 0", "SELECT * FROM `shop`.`visits` WHERE 1 <> 1"]
)
def test_a_tool_can_ask_for_a_streams_columns_with_no_rows(cursor, probe):
    cursor.execute(probe)
    assert [each[0] for each in cursor.description] == ["ts", "user", "site", "spent", "items", "bought"]
    assert cursor.fetchall() == ()


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT median(spent) FROM visits", "quantiles"),
        ("DELETE FROM visits", "not supported"),
        ("SET time_zone = '+02:00'", "always UTC"),
        ("SELECT * FROM read_csv('/etc/hostname')", "not supported"),
        ("SELECT * FROM information_schema.tables, read_csv('/etc/hostname')", "not supported"),
        ("SET autocommit = 1; SELECT 1", "one statement at a time"),
        ("SELECT " + "1 + " * 10_000 + "1", "the limit is 20,000"),
        ("SELECT " + "(" * 5_000 + "1" + ")" * 5_000, "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_a_refusal_says_why_and_the_connection_goes_on(cursor, sql, message):
    with pytest.raises(pymysql.DatabaseError, match=message):
        cursor.execute(sql)
    cursor.execute("SELECT count(*) FROM visits")
    assert cursor.fetchall() == ((30_000,),)
