import csv
import io
import json

import pytest

from sketchwood.schemas.answers import Answer
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.client import Client
from sketchwood.workers.client.spreadsheet import csv_of
from tests.support.commands import invoke
from tests.support.web import LINK, MARKUP, call

BY_SITE = {"sql": 'SELECT site AS "=site", count(DISTINCT user) AS users FROM visits GROUP BY 1 ORDER BY 1'}


def cells_of(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.mark.parametrize(("path", "accept"), [("/query?format=csv", "*/*"), ("/query", "text/csv")])
def test_an_answer_comes_as_csv_with_what_it_covers_in_a_header(url, path, accept):
    answer, reply = call(url, "/query", BY_SITE).json, call(url, path, BY_SITE, Accept=accept)
    assert reply.headers["Content-Type"] == "text/csv; charset=utf-8"
    header, *rows = cells_of(reply.body.decode())
    assert header == ["'=site", "users", "users_low", "users_high"]
    assert [row[0] for row in rows] == [LINK, MARKUP, "it's"]
    assert [list(map(int, row[1:])) for row in rows] == [
        [users, *bounds] for (_, users), (_, bounds) in zip(answer["rows"], answer["bounds"], strict=True)
    ]
    assert json.loads(reply.headers["Sketchwood-Covers"])["to"] == answer["covers"]["to"]
    assert json.loads(reply.headers["Sketchwood-Warnings"]) == answer["warnings"]


def test_an_unknown_format_is_refused_by_name(url):
    assert 'Did you mean "csv"?' in call(url, "/query?format=cvs", BY_SITE).json["error"]


def test_no_text_becomes_a_formula_or_another_cell():
    texts = ["=1+1", "+1", "-1", "@A1", "\t=1", "\n=1", "＝1", "a\r=1", "a;=1", 'a",=1', None]
    answer = Answer(columns=["t"], types=["text"], rows=[[t] for t in texts], bounds=[[None]] * len(texts))
    guarded = [f"'{text}" for text in texts[:7]] + texts[7:-1] + [""]
    assert cells_of(csv_of(answer)) == [[cell] for cell in ("t", *guarded)]
    assert '\n"a;=1"\n' in csv_of(answer)


def test_a_client_of_a_worker_needs_no_pipeline_file(url, client):
    alone, row = Client(url=url), {"site": MARKUP, "basket": {"total": 70}, "items": 2}
    assert alone.query("SELECT count(*) FROM visits").rows == [[40_000]]
    assert alone.describe("buyer")["seen"] == 40_000
    for name in client.pipeline.models:
        assert alone.model(name).predict_one(row) == client.model(name).predict_one(row)
    with pytest.raises(SketchwoodError, match='Did you mean "buyer"'):
        alone.model("buyers")
    assert invoke("query", "SELECT count(*) AS n FROM visits", "--url", url).stdout.split()[-1] == "40000"


def test_state_and_kafka_do_need_the_pipeline_file(tmp_path):
    with pytest.raises(SketchwoodError, match="only --url needs no pipeline file"):
        Client(state=tmp_path)
    with pytest.raises(SketchwoodError, match="and then the SQL"):
        invoke("query", "shop.toml", "--state", tmp_path)
