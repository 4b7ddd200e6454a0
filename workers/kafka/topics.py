"""Looks topics up, and creates them."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient, ClusterMetadata, ConfigResource, ResourceType  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.kafka.connection import Connection

TIMEOUT_S = 10
_BROKER_DEFAULT = -1


class BrokerError(SketchwoodError):
    """The broker did not answer, or refused."""


class Topic(NamedTuple):
    name: str
    id: str  # differs after the topic has been deleted and created again
    partitions: int


class Topics:
    def __init__(self, connection: Connection) -> None:
        self._broker = connection.broker
        self._last_error: KafkaError | None = None
        config: dict[str, Any] = {**connection.client_config(), "error_cb": self._note}
        self.admin = AdminClient(config)

    def find(self, name: str) -> Topic | None:
        try:
            cluster = self.admin.list_topics(name, timeout=TIMEOUT_S)
            if problem := cluster.topics[name].error:
                raise KafkaException(problem)
            if _is_embedded(cluster):
                return Topic(name, "", len(cluster.topics[name].partitions))
            request = self.admin.describe_topics(TopicCollection([name]), request_timeout=TIMEOUT_S)
            found = request[name].result()
        except KafkaException as error:
            if error.args[0].code() in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.LEADER_NOT_AVAILABLE):
                return None
            raise self.failure(f'look up topic "{name}"', error) from error
        return Topic(name, str(found.topic_id), len(found.partitions))

    def is_gone(self, topic: Topic) -> bool:
        """Whether it has been deleted, or replaced. A starting broker may not know it for a moment."""
        for pause_s in (0, 0.5, 1.5):
            time.sleep(pause_s)
            if found := self.find(topic.name):
                return found.id != topic.id
        return True

    def settings(self, name: str) -> Mapping[str, str]:
        """A topic's configuration. Empty if the topic is absent, or the broker or an ACL does not tell."""
        resource = ConfigResource(ResourceType.TOPIC, name)
        try:
            if _is_embedded(self.admin.list_topics(name, timeout=TIMEOUT_S)):
                return {}
            found = self.admin.describe_configs([resource], request_timeout=TIMEOUT_S)[resource].result()
        except KafkaException as error:
            if error.args[0].code() in (
                KafkaError.TOPIC_AUTHORIZATION_FAILED,
                KafkaError.UNKNOWN_TOPIC_OR_PART,
            ):
                return {}
            raise self.failure(f'read the settings of topic "{name}"', error) from error
        return {key: entry.value for key, entry in found.items() if entry.value is not None}

    def names(self) -> list[str]:
        try:
            return sorted(self.admin.list_topics(timeout=TIMEOUT_S).topics)
        except KafkaException as error:
            raise self.failure("list the topics", error) from error

    def ensure(self, name: str, partitions: int, settings: Mapping[str, str] | None = None) -> Topic:
        """The topic as it is, or newly created with these partitions and settings."""
        if found := self.find(name):
            return found
        wanted = NewTopic(name, partitions, _BROKER_DEFAULT, config=dict(settings or {}))
        try:
            self.admin.create_topics([wanted], request_timeout=TIMEOUT_S)[name].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise self.failure(f'create topic "{name}"', error) from error
        deadline = time.monotonic() + TIMEOUT_S
        while time.monotonic() < deadline:
            if found := self.find(name):
                return found
            time.sleep(0.1)
        raise BrokerError(f'topic "{name}" was created at {self._broker}, but has not appeared.')

    def failure(self, action: str, error: KafkaException) -> BrokerError:
        # A request only says that it timed out. Why, such as a refused login, comes by callback.
        self.admin.poll(0)
        timed_out = error.args[0].code() in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT)
        cause = self._last_error if timed_out and self._last_error else error.args[0]
        return BrokerError(f"cannot {action} at {self._broker}: {cause.str()}")

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error


def _is_embedded(cluster: ClusterMetadata) -> bool:
    """Whether this is the embedded broker, which has no controller and so no admin API."""
    return cluster.controller_id not in cluster.brokers
