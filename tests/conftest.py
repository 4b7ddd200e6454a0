import os
import uuid
from contextlib import closing

import pytest
from hypothesis import settings

from tests.support.broker import NoBrokerError, real_broker

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def broker():
    """`host:port` of a real Apache Kafka."""
    try:
        with real_broker() as address:
            yield address
    except NoBrokerError as error:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"{error}. Set KAFKA_BOOTSTRAP, or install Docker, or Java 17 and Maven.")


@pytest.fixture
def name():
    """For a pipeline or topic that no other test on the same broker has."""
    return f"t{uuid.uuid4().hex[:10]}"


@pytest.fixture
def cluster(broker, name, tmp_path):
    from tests.support.workers import Cluster

    with closing(Cluster(broker, name, tmp_path)) as workers:
        yield workers
