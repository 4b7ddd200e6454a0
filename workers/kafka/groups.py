"""Looks consumer groups up, and deletes them."""

import asyncio
import zlib
from collections import Counter
from typing import NamedTuple

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException

from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.reader import Place
from sketchwood.workers.kafka.topics import TIMEOUT_S, BrokerError, Topics


class Member(NamedTuple):
    name: str
    slots: list[int]  # empty while the group rebalances
    standby_slots: list[int]


class Groups:
    def __init__(self, connection: Connection, topics: Topics) -> None:
        self._connection = connection
        self._topics = topics

    def members(self, group: str) -> list[Member]:
        try:
            request = self._topics.admin.describe_consumer_groups([group], request_timeout=TIMEOUT_S)
            found = request[group].result()
        except KafkaException as error:
            if error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
                return []
            raise self._topics.failure(f'look up group "{group}"', error) from error
        held = {m.member_id: {tp.partition for tp in m.assignment.topic_partitions} for m in found.members}
        has_standbys = any(n > 1 for n in Counter(slot for slots in held.values() for slot in slots).values())
        active = asyncio.run(self._active_slots(group, found.coordinator.id)) if has_standbys else held
        members = []
        for member in found.members:
            slots = active.get(member.member_id, set())
            name = member.client_id.removeprefix("sketchwood-")
            members.append(Member(name, sorted(slots), sorted(held[member.member_id] - slots)))
        return sorted(members)

    def offsets(self, group: str) -> dict[Place, int]:
        wanted = [ConsumerGroupTopicPartitions(group)]
        try:
            request = self._topics.admin.list_consumer_group_offsets(wanted, request_timeout=TIMEOUT_S)
            found = request[group].result().topic_partitions
        except KafkaException as error:
            raise self._topics.failure(f'read the offsets of group "{group}"', error) from error
        return {Place(tp.topic, tp.partition): tp.offset for tp in found if tp.offset >= 0}

    def delete(self, group: str) -> None:
        """Kafka refuses while the group has members."""
        try:
            self._topics.admin.delete_consumer_groups([group], request_timeout=TIMEOUT_S)[group].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND:
                raise self._topics.failure(f'delete group "{group}"', error) from error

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
