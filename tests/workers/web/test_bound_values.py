from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.client import Client
from tests.support.commands import invoke
from tests.support.web import call

COUNT = "SELECT count(*) FROM visits WHERE "
TWO_PAST = datetime(2026, 1, 1, 0, 2, tzinfo=UTC)


@pytest.mark.parametrize(
    ("bound", "parameters", "written"),
    [
        ("site = ? AND ts < ?", ["it's", TWO_PAST], "site = 'it''s' AND ts < '2026-01-01 00:02'"),
        ("site = $site", {"site": "x' OR true --"}, "false"),
        ("site IN $sites", {"sites": np.array(["it's", "none"])}, "site = 'it''s'"),
        ("ts < $1", [TWO_PAST.astimezone(timezone(timedelta(hours=9)))], "ts < '2026-01-01 00:02'"),
        ("ts < $1 + INTERVAL 1 MINUTE", [pd.Timestamp("2026-01-01 00:01")], "ts < '2026-01-01 00:02'"),
        ("ts < $1", [np.datetime64("2026-01-01T00:02", "ns")], "ts < '2026-01-01 00:02'"),
        ("ts::DATE = $1 + $2", (date(2025, 12, 31), np.int64(1)), "true"),
        ("spent < ? OR ?", [40.5, None], "spent < 40.5"),
    ],
)
def test_a_parameter_means_what_its_literal_does_here_and_over_http(client, url, bound, parameters, written):
    right = client.query(COUNT + written).rows
    assert client.query(COUNT + bound, parameters).rows == right
    assert Client(url=url).query(COUNT + bound, parameters).rows == right


def test_parameters_go_in_a_request_and_on_the_command_line(client, url):
    right = client.query(COUNT + "site = 'it''s' AND minute(ts) < 2").rows
    sql = COUNT + "site = ? AND minute(ts) < ?"
    assert call(url, "/query", {"sql": sql, "parameters": ["it's", 2]}).json["rows"] == right
    printed = invoke("query", sql, "--url", url, "-p", "1=it's", "--param", "2:=2", "--csv").stdout
    assert printed.splitlines()[1] == str(right[0][0])
    assert call(url, "/query", {"sql": sql, "parameters": ["a", {"tim": 2}]}).status == 400
    with pytest.raises(SketchwoodError, match="For text, write 1=TEXT"):
        invoke("query", sql, "--url", url, "-p", "1:=Apps")


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [([], r"\$1 has no value"), (["a", "b"], r"no parameter \$2"), ("a", "as a list")]
    + [([value], r"parameter \$1 is") for value in (float("nan"), b"a", "\ud800", pd.NaT, [["a"]])],
)
def test_a_bad_parameter_is_refused_by_name(client, parameters, reason):
    with pytest.raises(SketchwoodError, match=reason):
        client.query(COUNT + "site = ?", parameters)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_frame_has_the_same_columns_whether_its_values_are_estimated_exact_or_absent(client):
    sql = "SELECT site, count(*) AS n, count(DISTINCT user) AS users FROM visits WHERE ts < ? GROUP BY 1"
    estimated, exact, empty = (client.frame(sql, [f"2026-01-01 00:0{minute}"]) for minute in (9, 1, 0))
    assert (estimated.users_low < estimated.users).all()
    assert (exact.users_low == exact.users).all()
    assert (len(exact), len(empty)) == (3, 0)
    assert estimated.dtypes.to_dict() == exact.dtypes.to_dict() == empty.dtypes.to_dict()
