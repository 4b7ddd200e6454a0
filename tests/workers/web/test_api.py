import gzip

import pytest
import yaml
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.web.access import Access
from sketchwood.workers.web.app import build_api
from sketchwood.workers.web.limits import LARGEST_REQUEST
from tests.support.engine import batch_of, ingest
from tests.support.web import SHOP, FolderWorker, call, served, shop, visits

COUNT = {"sql": "SELECT count(*) FROM visits"}


def test_the_openapi_file_is_valid_and_has_every_route(url, worker):
    described = yaml.safe_load(call(url, "/openapi.yaml").body)
    validate(described)
    routes = build_api(worker, Access()).router.routes()
    real = {(route.resource.canonical, route.method.lower()) for route in routes if route.method != "HEAD"}
    listed = {(path, key) for path, item in described["paths"].items() for key in item if key != "parameters"}
    assert real - listed == {("/", "get"), ("/static/{file}", "get"), ("/openapi.yaml", "get")}
    assert listed <= real


def test_replies_are_as_the_openapi_file_says(url):
    described = yaml.safe_load(call(url, "/openapi.yaml").body)
    paths = described["paths"]
    row = paths["/models/{name}/predict"]["post"]["requestBody"]["content"]["application/json"]["example"]
    sql = "SELECT time_bucket(INTERVAL '1 minute', ts), histogram(spent, [9]) FROM visits GROUP BY 1"
    requests = [(path, None) for path in ("/status", "/pipeline", "/healthz", "/readyz", "/models/{name}")]
    requests += [("/query", {"sql": sql}), ("/models/{name}/predict?reason=true", row)]
    requests += [("/models/{name}/predict", [row, {"spent": "x"}])]
    for path, body in requests:
        response = paths[path.partition("?")[0]]["post" if body else "get"]["responses"]["200"]
        schema = response["content"]["application/json"]["schema"] | {"components": described["components"]}
        Draft202012Validator(schema).validate(call(url, path.format(name="buyer"), body).json)


def test_the_status_has_each_partitions_count(url):
    (stream,) = call(url, "/status").json["streams"]
    assert [(each["partition"], each["counted"]) for each in stream["partitions"]] == [
        (0, 20_000),
        (1, 20_000),
    ]


def test_a_model_with_late_labels_is_served_and_reports_on_its_join_topic(tmp_path):
    text = SHOP.replace('label = "bought"', 'label = "paid"\nid = "user"\nlabels = { stream = "orders" }')
    pipeline = parse_pipeline(text + '[streams.orders]\nfields = { user = "text", paid = "text" }')
    rows = visits(300)
    orders = rows.select(["user", "bought"]).rename_columns(["user", "paid"])
    batches = {"visits": batch_of(rows, range(300)), "orders": batch_of(orders, range(300))}
    with served(FolderWorker(ingest(pipeline, tmp_path, batches))) as url:
        stream, labels, join = call(url, "/status").json["streams"]
        assert call(url, "/models/buyer/predict", {"spent": 1}).json["prediction"] == "yes"
    assert (stream["name"], stream["partitions"][0]["offset"]) == ("visits", 300)
    assert (labels["name"], labels["partitions"][0]["counted"]) == ("orders", 300)
    assert (join["topic"], join["is_join"]) == (pipeline.model("buyer").join_topic, True)


@pytest.mark.parametrize(
    "rollup",
    [
        'by = ["site"]\nevery = "1m"\ndistinct = ["user"]\nquantiles = ["spent"]\nfrequent = ["page"]',
        'by = ["items", "site"]\nevery = "7m"\ndistinct = ["page"]\ntotals = ["spent"]',
        'every = "1w"\nhll = ["user"]',
        'per = { user = ["spent"] }',
        "",
    ],
    ids=range(5),
)
@pytest.mark.parametrize("rows", [0, 300])
def test_every_example_query_is_answered(tmp_path, rollup, rows):
    text = SHOP.partition("by = ")[0] + rollup
    odd = visits(rows).rename_columns(["user", "site", "Order Id", "spent", "items", "bought"])
    text = text.replace("page =", '"Order Id" =').replace('"page"', '"Order Id"')
    with served(FolderWorker(shop(tmp_path, odd, text))) as url:
        examples = call(url, "/pipeline").json["examples"]
        replies = [call(url, "/query", {"sql": example["sql"]}) for example in examples]
    assert [reply.json for reply in replies if reply.status != 200] == []
    assert len(examples) >= 2 + rollup.count("\n") // 2


def test_probes_follow_the_worker(url, worker):
    worker.alive = worker.ready = False
    assert {call(url, path).status for path in ("/healthz", "/readyz", "/readyz?rebalancing=ok")} == {503}
    worker.alive = worker.ready = True
    assert {call(url, path).status for path in ("/healthz", "/readyz", "/readyz?rebalancing=ok")} == {200}


def test_a_worker_that_can_answer_stays_in_the_pool_through_a_rebalance(url, worker):
    assert call(url, "/readyz?rebalancing=ok").status == 200
    worker.ready = False
    assert (call(url, "/readyz").status, call(url, "/readyz?rebalancing=ok").status) == (503, 200)
    worker.query.ready = False
    assert call(url, "/readyz?rebalancing=ok").status == 503


def test_a_large_request_is_refused_however_it_is_sent(url):
    large = b" " * (LARGEST_REQUEST + 1)
    replies = [
        call(url, "/query", b"", Content_Length=str(2**40)),
        call(url, "/query", iter([large])),
        call(url, "/query", gzip.compress(large * 10, 1), Content_Encoding="gzip"),
    ]
    assert [(reply.status, reply.json) for reply in replies] == [
        (413, {"error": "a request may have at most 4 MiB."})
    ] * 3


@pytest.mark.parametrize("body", [b"SELECT 1", b"{}", b'{"sql": 1}', b'{"sql": "\xff"}', b'{"sql": "SELEC"}'])
def test_a_wrong_query_is_the_callers_fault(url, body):
    assert call(url, "/query", body).status == 400
