"""The main job on real Kafka, through the commands."""

import pytest

from sketchwood.schemas.dead_letters import dead_letter_topic, from_dead_letter
from tests.support.ports import free_port
from tests.support.workers import sketchwood

VISITS = """
name = "{name}"
[streams.visits]
topic = "{name}.visits"
fields = { user = "text", spent = "number" }
[[streams.visits.rollups]]
distinct = ["user"]
quantiles = ["spent"]
"""


def test_unreadable_records_are_dead_lettered_whole_and_tombstones_are_skipped(cluster):
    cluster.define(VISITS)
    bad = [b"{not json", b'{"user": "b", "spent": "much"}']
    cluster.produce(
        f"{cluster.name}.visits", [{"user": "a", "spent": 1}, *bad, None, {"user": "c", "spent": 2}], 2
    )
    worker = cluster.start()

    assert cluster.until_covered(worker, "visits", 5) == 2
    answer = cluster.client(worker).query("SELECT sum(spent), count(DISTINCT user) FROM visits")
    assert list(answer.rows[0]) == [3, 2]
    assert answer.warnings == ["2 records of visits could not be read, and are not counted."]
    letters = {
        (d.origin.partition, d.origin.offset): d
        for d in map(from_dead_letter, cluster.consume(dead_letter_topic(cluster.name)))
    }
    assert {place: letter.original.value for place, letter in letters.items()} == {
        (1, 0): bad[0],
        (0, 1): bad[1],
    }
    assert "spent" in letters[0, 1].reason


@pytest.mark.parametrize("source", [[], ["--url", "http://127.0.0.1:1", "--state", "somewhere"]])
def test_a_query_needs_exactly_one_source(tmp_path, source, monkeypatch):
    monkeypatch.delenv("SKETCHWOOD_BROKER", raising=False)
    (tmp_path / "p.toml").write_text(VISITS.replace("{name}", "p"))
    done = sketchwood("query", tmp_path / "p.toml", "SELECT count(*) FROM visits", *source, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "error: give exactly one of --state DIR, --url URL and --broker HOST:PORT.\n"


def test_a_broker_that_is_not_there_is_one_message(tmp_path):
    (tmp_path / "p.toml").write_text(VISITS.replace("{name}", "p"))
    broker = f"127.0.0.1:{free_port()}"
    done = sketchwood("query", tmp_path / "p.toml", "SHOW TABLES", "--broker", broker, check=False)
    (message,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert message.startswith("error: cannot look up topic")
    assert "Connection refused" in message
