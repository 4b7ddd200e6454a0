"""Looks topics up, and creates them."""

import logging
import time
from collections.abc import Mapping
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient, ClusterMetadata, ConfigResource, ResourceType  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.kafka.connection import Connection

log = logging.getLogger(__name__)

TIMEOUT_S = 10
_BROKER_DEFAULT = -1
_SECOND_BEST = {"max.message.bytes": [str(8 * 2**20)]}


class BrokerError(SketchwoodError):
    """The broker did not answer, or refused."""


class TopicGoneError(BrokerError):
    """A topic that was being written to does not exist."""


class Topic(NamedTuple):
    name: str
    id: str  # differs after the topic has been deleted and created again
    partitions: int


class Accepted(NamedTuple):
    settings: dict[str, str]
    refused: str


class Topics:
    def __init__(self, connection: Connection) -> None:
        self._broker = connection.broker
        self._last_error: KafkaError | None = None
        self.admin = AdminClient(connection.client_config({"error_cb": self._note}))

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
        settings = settings or {}
        if found := self.find(name):
            self.check_cleanup(found, settings)
            return found
        if self._refusal_to_create(name, partitions, settings):
            accepted, refused = self.accepted(name, partitions, settings)
            if refusal := self._refusal_to_create(name, partitions, accepted):
                raise refusal
            log.warning('The broker refuses %s for topic "%s". Doing without.', refused, name)
        deadline = time.monotonic() + TIMEOUT_S
        while time.monotonic() < deadline:
            if found := self.find(name):
                return found
            time.sleep(0.1)
        raise BrokerError(f'topic "{name}" was created at {self._broker}, but has not appeared.')

    def accepted(self, name: str, partitions: int, settings: Mapping[str, str]) -> Accepted:
        """Those settings that the broker would take for a new topic. Hosted ones fix or cap many."""
        accepted = {key: value for key, value in settings.items() if key == "cleanup.policy"}
        if refusal := self._refusal_to_create(name, partitions, accepted, is_trial=True):
            raise refusal
        for key, value in settings.items():
            for each in (value, *_SECOND_BEST.get(key, ())):
                if not self._refusal_to_create(name, partitions, accepted | {key: each}, is_trial=True):
                    accepted[key] = each
                    break
        refused = (f"{key}={value}" for key, value in settings.items() if accepted.get(key) != value)
        return Accepted(accepted, ", ".join(refused))

    def check_cleanup(self, topic: Topic, wanted: Mapping[str, str]) -> None:
        """Refuses a topic that would lose our records, as one that was made by hand may."""
        policy = wanted.get("cleanup.policy")
        if policy is None or not (found := self.settings(topic.name)):
            return
        has = found.get("cleanup.policy", policy)
        expires = "delete" in has and any(
            found.get(key) != "-1" for key in ("retention.ms", "retention.bytes")
        )
        if expires if policy == "compact" else "compact" in has:
            raise SketchwoodError(
                f'topic "{topic.name}" has cleanup.policy={has}, which would lose needed records. '
                f"Set cleanup.policy={policy}, or delete the topic if it is empty."
            )

    def largest_record(self, name: str, assumed: int) -> int:
        return int(self.settings(name).get("max.message.bytes", assumed))

    def failure(self, action: str, error: KafkaException) -> BrokerError:
        # A request only says that it timed out. Why, such as a refused login, comes by callback.
        self.admin.poll(0)
        timed_out = error.args[0].code() in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT)
        cause = self._last_error if timed_out and self._last_error else error.args[0]
        return BrokerError(f"cannot {action} at {self._broker}: {cause.str()}")

    def _refusal_to_create(
        self, name: str, partitions: int, settings: Mapping[str, str], *, is_trial: bool = False
    ) -> BrokerError | None:
        """Raises for any failure that other settings could not mend."""
        wanted = NewTopic(name, partitions, _BROKER_DEFAULT, config=dict(settings))
        try:
            self.admin.create_topics([wanted], request_timeout=TIMEOUT_S, validate_only=is_trial)[
                name
            ].result()
        except KafkaException as error:
            if (code := error.args[0].code()) != KafkaError.TOPIC_ALREADY_EXISTS:
                failure = self.failure(f'create topic "{name}"', error)
                if code in (
                    KafkaError.POLICY_VIOLATION,
                    KafkaError.INVALID_CONFIG,
                    KafkaError.INVALID_REQUEST,
                ):
                    return failure
                raise failure from error
        return None

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error


def _is_embedded(cluster: ClusterMetadata) -> bool:
    """The embedded broker has no admin API. Having no controller is no sign: a fenced broker names none."""
    return str(cluster.cluster_id).startswith("mockCluster")
