"""Looks consumer groups up, and deletes them."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import closing
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException

from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.reader import TopicPartition
from sketchwood.workers.kafka.topics import TIMEOUT_S, Topics

_NO_COORDINATOR = (
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
)


class Member(NamedTuple):
    name: str
    slots: list[int]  # empty while the group rebalances
    standby_slots: list[int]


class Groups:
    def __init__(self, connection: Connection, topics: Topics) -> None:
        self._connection = connection
        self._topics = topics

    def members(self, group: str) -> list[Member]:
        found = self._ask("look up", group, _call(self._topics.admin.describe_consumer_groups, group))
        if found is None:
            return []
        held = {m.member_id: {tp.partition for tp in m.assignment.topic_partitions} for m in found.members}
        active = held
        if any(n > 1 for n in Counter(slot for slots in held.values() for slot in slots).values()):
            from sketchwood.workers.kafka.faust.assignment import active_slots  # Faust is slow to import

            active = asyncio.run(active_slots(self._connection, group, found.coordinator.id))
        members = []
        for member in found.members:
            slots = active.get(member.member_id, set())
            name = member.client_id.removeprefix("sketchwood-")
            members.append(Member(name, sorted(slots), sorted(held[member.member_id] - slots)))
        return sorted(members)

    def offsets(self, group: str, tps: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        """Through a consumer: the admin client's call crashes the process while a coordinator moves."""
        if not (wanted := [tp.at() for tp in tps]):
            return {}
        with closing(Consumer(self._connection.client_config({"group.id": group}))) as consumer:
            found = self._ask("read the offsets of", group, lambda: consumer.committed(wanted, TIMEOUT_S))
        return {TopicPartition(tp.topic, tp.partition): tp.offset for tp in found or () if tp.offset >= 0}

    def delete(self, group: str) -> None:
        """Kafka refuses while the group has members."""
        self._ask("delete", group, _call(self._topics.admin.delete_consumer_groups, group))

    def _ask(self, verb: str, group: str, request: Callable[[], Any]) -> Any:
        """None if there is no such group. Waits for a coordinator that is starting or moving."""
        deadline = time.monotonic() + TIMEOUT_S
        while True:
            try:
                return request()
            except KafkaException as error:
                if error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
                    return None
                if error.args[0].code() not in _NO_COORDINATOR or time.monotonic() > deadline:
                    # A description's own text is empty, or only names the request.
                    plain = KafkaException(KafkaError(error.args[0].code()))
                    raise self._topics.failure(f'{verb} group "{group}"', plain) from error
            time.sleep(0.2)


def _call(method: Callable[..., Any], group: str) -> Callable[[], Any]:
    return lambda: method([group], request_timeout=TIMEOUT_S)[group].result()
