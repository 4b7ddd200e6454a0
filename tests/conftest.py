import os
import uuid
from contextlib import closing

import pytest
from hypothesis import settings

from tests.support.broker import NoBrokerError, kafka_jars, real_broker

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def give_up(error, remedy):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{error}. {remedy}")


@pytest.fixture(scope="session")
def broker():
    """`host:port` of a real Apache Kafka."""
    try:
        with real_broker(is_timed=False) as address:
            yield address
    except NoBrokerError as error:
        give_up(error, "Set KAFKA_BOOTSTRAP, or install Docker, or Java 17 and Maven.")


@pytest.fixture(scope="session")
def can_start_brokers():
    """For a test that configures or restarts a Kafka of its own."""
    try:
        kafka_jars()
    except NoBrokerError as error:
        give_up(error, "Install Java 17 and Maven.")


@pytest.fixture
def name():
    """For a pipeline or topic that no other test on the same broker has."""
    return f"t{uuid.uuid4().hex[:10]}"


@pytest.fixture
def cluster(broker, name, tmp_path):
    from tests.support.workers import Cluster

    with closing(Cluster(broker, name, tmp_path, longest_pause_s=0.6)) as workers:
        yield workers
