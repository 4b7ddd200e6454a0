import json
import random
import signal
import struct
from datetime import UTC, datetime, timedelta

import duckdb
from confluent_kafka import Producer

from tests.support.commands import invoke
from tests.support.web import samples_at

CLICKS = """
name = "{name}"
[streams.clicks]
topic = "{name}.clicks"
time = "ts"
where = "event <> 'ping' AND agent NOT ILIKE '%bot%'"
unique = { field = "id", within = "10m" }
derive = { revenue = "quantity * price", path = "split_part(page.url, '?', 1)" }
paths = { agent = "context.agent", user = "context.user.id", quantity = "order.n", price = "order.price" }
[streams.clicks.fields]
id = "text"
event = "text"
agent = "text"
user = "integer"
"page.url" = "text"
quantity = "integer"
price = "number"
[[streams.clicks.rollups]]
every = "1d"
time_zone = "America/New_York"
distinct = ["user"]
frequent = ["path"]
[[streams.clicks.rollups]]
where = "event = 'purchase'"
totals = ["revenue"]
[models.sizes]
stream = "clicks"
where = "revenue > 0"
kind = "pca"
features = ["revenue", "quantity"]
k = 1
"""
AS_A_TABLE = """
    SELECT DISTINCT ON (id) ts::TIMESTAMPTZ AS ts, event, context.user.id AS user,
        "order".n * "order".price::DOUBLE AS revenue, split_part(page.url, '?', 1) AS path
    FROM sent WHERE event <> 'ping' AND context.agent NOT ILIKE '%bot%'
"""
QUERIES = [
    "SELECT count(*) FROM clicks",
    "SELECT count(*), sum(revenue) FROM clicks WHERE event = 'purchase'",
    "SELECT path, count(*) FROM clicks GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5",
    "SELECT strftime(ts AT TIME ZONE 'America/New_York', '%Y-%m-%d'), count(DISTINCT user), count(*) "
    "FROM clicks GROUP BY 1 ORDER BY 1",
]
BATCHES = """
name = "{name}"
[streams.events]
topic = "{name}.events"
explode = "."
key_format = "long"
fields = { shop = "integer", v = "integer", a = "integer", b = "integer" }
paths = { shop = "$key" }
[[streams.events.rollups]]
by = ["shop"]
totals = ["v"]
"""


def clickstream(count):
    """Around the night in which New York's clocks go forward. 3% are late, and 2% come again soon after."""
    draw, arrivals = random.Random(0), []
    for number in range(count):
        when = datetime(2024, 3, 8, tzinfo=UTC) + timedelta(seconds=number * 4 * 86_400 // count)
        late = timedelta(hours=draw.uniform(1, 30) if draw.random() < 0.03 else 0)
        kind = draw.choices(["view", "purchase", "ping"], [6, 2, 2])[0]
        agent = draw.choices(["Firefox", "Googlebot/2.1"], [9, 1])[0]
        event = {
            "id": f"e{number}",
            "ts": (when - late).isoformat(),
            "event": kind,
            "context": {"agent": agent, "user": {"id": draw.randrange(900) + number // 50}},
            "page": {"url": f"/p{int(draw.paretovariate(1)) % 40}?from={number}"},
        }
        if kind != "view":
            event["order"] = {
                "n": draw.randint(1, 4),
                "price": "none" if kind == "ping" else draw.randrange(400) / 4,
            }
        arrivals += [(number, event)] + [(number + draw.randint(1, 20), event)] * (draw.random() < 0.02)
    return [event for _, event in sorted(arrivals, key=lambda pair: pair[0])]


def produce(cluster, topic, records):
    cluster.topics.ensure(topic, 3)
    producer = Producer({"bootstrap.servers": cluster.broker})
    for key, value in records:
        producer.produce(topic, value, key)
    assert producer.flush(60) == 0


def test_a_shaped_clickstream_agrees_with_duckdb_through_a_kill(cluster):
    events = clickstream(30_000)
    first_seen = {event["id"]: at for at, event in reversed(list(enumerate(events)))}
    # The worker dies between an event and its retry.
    cut = next(
        at for at in range(15_000, len(events)) if first_seen[events[at]["id"]] < at and is_wanted(events[at])
    )
    records = [(str(event["context"]["user"]["id"]), json.dumps(event)) for event in events]
    cluster.define(CLICKS)
    produce(cluster, f"{cluster.name}.clicks", records[:cut])
    worker = cluster.start()
    cluster.until_covered(worker, "clicks", cut)
    worker.process.send_signal(signal.SIGSTOP)
    produce(cluster, f"{cluster.name}.clicks", records[cut:])
    worker.crash_and_lose_disk()
    worker = cluster.start()
    cluster.until_covered(worker, "clicks", len(events))

    (cluster.folder / "sent.jsonl").write_text("\n".join(value for _, value in records))
    oracle = duckdb.connect()
    oracle.sql(f"CREATE TABLE sent AS FROM '{cluster.folder}/sent.jsonl'")
    oracle.sql(f"CREATE TABLE clicks AS {AS_A_TABLE}")
    client = cluster.client(worker)
    cluster.until(lambda: sum(client.query(QUERIES[1]).covers.offsets["clicks"].values()) == len(events))
    for sql in QUERIES:
        answer = client.query(sql)
        assert (list(map(tuple, answer.rows)), answer.warnings) == (oracle.sql(sql).fetchall(), [])
    ((sales,),) = oracle.sql("SELECT count(*) FROM clicks WHERE revenue > 0").fetchall()
    cluster.until(lambda: client.describe("sizes")["seen"] == sales)

    wanted = [event["id"] for event in events if is_wanted(event)]
    left_out = {"filtered": len(events) - len(wanted), "repeated": len(wanted) - len(set(wanted))}
    status = json.loads(invoke("status", cluster.file, "--broker", cluster.broker, "--json").stdout)
    assert status["definitions"][0].items() >= (left_out | {"rejected": 0}).items()
    samples = samples_at(worker.url)
    for name, count in left_out.items():
        assert sum(s.value for s in samples if s.name.startswith(f"sketchwood_{name}_rows")) == count


def is_wanted(event):
    return event["event"] != "ping" and event["context"]["agent"] == "Firefox"


def test_resending_a_record_counts_only_the_elements_that_each_rollup_missed(cluster):
    def totals(worker, offsets):
        def caught_up():
            answer = cluster.client(worker).query("SELECT shop, sum(v) FROM events GROUP BY 1")
            return sum(answer.covers.offsets.get("events", {}).values()) >= offsets and answer

        return dict(cluster.until(caught_up).rows)

    values = ['{\n "v": 1\n}', '{"v":10}\n{"v":20}\n', '[{"v":100},{"v":200,"a":"x"},{"v":400,"b":"x"}]']
    cluster.define(BATCHES)
    lenient = cluster.file.read_text().replace('a = "integer"', 'a = "text"')
    produce(cluster, f"{cluster.name}.events", [(struct.pack(">q", 49), value) for value in values])
    assert totals(worker := cluster.start(), 3) == {49: 131}
    assert worker.stop() == 0

    # The new rollup reads the record again, and misses one element where the first missed two.
    lenient += '[[streams.events.rollups]]\ndistinct = ["v"]\n'
    cluster.define(lenient)
    worker = cluster.start()
    cluster.until(lambda: len(cluster.consume(f"{cluster.name}.dead-letters")) == 2)
    assert worker.stop() == 0
    cluster.define(lenient.replace('b = "integer"', 'b = "text"'))
    invoke("dead-letters", cluster.file, "--broker", cluster.broker, "--resend")
    worker = cluster.start()
    client = cluster.client(worker)
    cluster.until(lambda: client.query("SELECT count(DISTINCT v) FROM events").rows[0][0] == 6)
    assert totals(worker, 4) == {49: 731}
    status = json.loads(invoke("status", cluster.file, "--broker", cluster.broker, "--json").stdout)
    assert [each["accepted"] for each in status["definitions"]] == [6, 6]


def test_check_warns_of_an_id_in_two_partitions_and_send_keeps_its_rows_together(cluster):
    def warnings():
        printed = invoke("check", cluster.file, "--broker", cluster.broker, "--json").stdout
        (report,) = json.loads(printed)["streams"]
        return report["repeated"], report["filtered"], report["warnings"]

    shaping = 'where = "v > 0"\nunique = { field = "v", within = "1h" }\nfields = { v = "integer" }'
    cluster.define(f'name = "{{name}}"\n[streams.{{name}}]\n{shaping}\n[[streams.{{name}}.rollups]]')
    (cluster.folder / "a.csv").write_text("v\n7\n7\n0\n8\n7\n")
    invoke("send", cluster.file, cluster.folder / "a.csv", "--broker", cluster.broker, "--partitions", 3)
    assert warnings() == (2, 1, [])
    cluster.produce(cluster.name, [{"v": 9}, {"v": 9}])
    assert 'values of "v", such as 9, are in more than one partition' in warnings()[2][0]
