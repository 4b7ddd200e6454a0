"""`init` and `check` on topics of a real Kafka."""

import json

import pytest
from confluent_kafka import Producer

from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.topics import Topics
from tests.support.commands import invoke


@pytest.fixture
def topic_of(broker, name):
    def topic_of(dates, **settings):
        Topics(Connection.from_environment(broker)).ensure(name, 1, settings)
        producer = Producer({"bootstrap.servers": broker})
        for key, date in enumerate(dates):
            producer.produce(name, json.dumps({"order_date": date, "amount": 1.5}), str(key))
        assert producer.flush(30) == 0
        return name

    return topic_of


@pytest.fixture
def check(broker, tmp_path):
    def check(pipeline, exit_code=0):
        (tmp_path / "p.toml").write_text(pipeline)
        return invoke("check", tmp_path / "p.toml", "--broker", broker, exit_code=exit_code).stdout

    return check


@pytest.mark.parametrize(
    ("date", "setting", "first"),
    [(20150, '"d"', "2025-03-03T00:00"), (20240131140700, '"%Y%m%d%H%M%S"', "2024-01-31T14:07")],
)
def test_dates_as_numbers_are_rejected_until_init_writes_their_form_down(
    broker, topic_of, check, date, setting, first
):
    drafted = invoke("init", "--topic", topic_of([date, str(date)]), "--broker", broker).stdout
    (line,) = (line for line in drafted.splitlines() if line.startswith("time_"))
    assert setting in line
    assert first in line
    said = check(drafted)
    assert "2 good rows" in said
    assert "compacted" not in drafted + said
    said = check(drafted.replace(line, ""), exit_code=1)
    assert "2 rejected" in said
    assert setting in said


def test_a_compacted_topic_is_explained(broker, topic_of, check):
    topic = topic_of(["2025-03-03"], **{"cleanup.policy": "compact,delete"})
    drafted = invoke("init", "--topic", topic, "--broker", broker).stdout
    for said in (drafted, check(drafted)):
        assert "is compacted. Each update of a key counts as a row" in said
