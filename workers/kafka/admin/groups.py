"""Looks consumer groups up, and deletes them."""

import asyncio
import time
import zlib
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import closing
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.reader import Place
from sketchwood.workers.kafka.topics import TIMEOUT_S, BrokerError, Topics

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
        has_standbys = any(n > 1 for n in Counter(slot for slots in held.values() for slot in slots).values())
        active = asyncio.run(self._active_slots(group, found.coordinator.id)) if has_standbys else held
        members = []
        for member in found.members:
            slots = active.get(member.member_id, set())
            name = member.client_id.removeprefix("sketchwood-")
            members.append(Member(name, sorted(slots), sorted(held[member.member_id] - slots)))
        return sorted(members)

    def offsets(self, group: str, places: Collection[Place]) -> dict[Place, int]:
        """Through a consumer: the admin client's call crashes the process while a coordinator moves."""
        if not (wanted := [TopicPartition(*place) for place in places]):
            return {}
        with closing(Consumer(self._connection.client_config() | {"group.id": group})) as consumer:
            found = self._ask("read the offsets of", group, lambda: consumer.committed(wanted, TIMEOUT_S))
        return {Place(tp.topic, tp.partition): tp.offset for tp in found or () if tp.offset >= 0}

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

    async def _active_slots(self, group: str, coordinator: int) -> dict[str, set[int]]:
        """To Kafka a standby is an owner too. Faust's own record of it is data that librdkafka drops."""
        from aiokafka import errors
        from aiokafka.admin import AIOKafkaAdminClient
        from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
        from faust.assignor.client_assignment import ClientMetadata
        from faust.transport.drivers.aiokafka import credentials_to_aiokafka_auth

        admin = AIOKafkaAdminClient(
            bootstrap_servers=self._connection.addresses,
            request_timeout_ms=TIMEOUT_S * 1000,
            **credentials_to_aiokafka_auth(self._connection.faust_settings()["broker_credentials"]),
        )
        try:
            await admin.start()
            (response,) = await admin.describe_consumer_groups([group], coordinator)
        except (errors.KafkaError, OSError) as error:
            raise BrokerError(
                f'cannot look up group "{group}" at {self._connection.broker}: {error}'
            ) from error
        finally:
            await admin.close()
        active = {}
        for member in response.to_object()["groups"][0]["members"]:
            if assignment := member["member_assignment"]:
                record = zlib.decompress(ConsumerProtocolMemberAssignment.decode(assignment).user_data)
                owned = ClientMetadata.loads(record).assignment.active_tps
                active[member["member_id"]] = {tp.partition for tp in owned}
        return active


def _call(method: Callable[..., Any], group: str) -> Callable[[], Any]:
    return lambda: method([group], request_timeout=TIMEOUT_S)[group].result()
