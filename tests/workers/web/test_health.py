"""States that the tests on Kafka do not reach."""

import pytest

from sketchwood.workers.kafka.pulse import Silence
from tests.support.web import call

FRESH, DEAD = Silence(1, 2), Silence(60, 2)


def hear(worker, *silences):
    reports = {definition.id: dict(enumerate(silences)) for definition in worker.pipeline.definitions}
    worker.pulse = worker.pulse._replace(reports=reports)


@pytest.mark.parametrize(
    ("silences", "state", "words"),
    [
        ((FRESH, FRESH), "live", ""),
        ((FRESH, DEAD), "stopped", "visits: partitions [1] no longer report"),
        ((Silence(10, 30), Silence(10, 30)), "late", "partitions [0, 1] are overdue"),
    ],
    ids=["all report", "one has stopped", "silent again after a long gap"],
)
def test_the_pipeline_is_live_only_while_every_partition_reports(worker, url, silences, state, words):
    hear(worker, *silences)
    health = call(url, "/status").json["health"]
    assert health["state"] == state
    assert words in " ".join(health["reasons"])


def test_a_report_is_no_newer_than_its_arrival_whatever_its_timestamp(worker, url):
    hear(worker, Silence(1e10, 2), FRESH)
    (stream,) = call(url, "/status").json["streams"]
    assert [each["age_s"] == 1e10 for each in stream["partitions"]] == [True, False]


def test_the_lag_includes_partitions_that_have_never_reported(worker, url):
    worker.pulse = worker.pulse._replace(inputs={"visits": {2: range(100, 350)}})
    (stream,) = call(url, "/status").json["streams"]
    assert stream["lag"] == 250
