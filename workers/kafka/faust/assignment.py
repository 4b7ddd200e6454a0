"""Tells a group's owners from its standbys. Only Faust's own data does, and librdkafka drops that."""

import zlib

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from faust.assignor.client_assignment import ClientMetadata

from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.faust.credentials import aiokafka_settings
from sketchwood.workers.kafka.topics import BrokerError


async def active_slots(connection: Connection, group: str, coordinator: int) -> dict[str, set[int]]:
    """By member id."""
    admin = AIOKafkaAdminClient(**aiokafka_settings(connection))
    try:
        await admin.start()
        (response,) = await admin.describe_consumer_groups([group], coordinator)
    except (errors.KafkaError, OSError) as error:
        raise BrokerError(f'cannot look up group "{group}" at {connection.broker}: {error}') from error
    finally:
        await admin.close()
    active = {}
    for member in response.to_object()["groups"][0]["members"]:
        if assignment := member["member_assignment"]:
            record = zlib.decompress(ConsumerProtocolMemberAssignment.decode(assignment).user_data)
            owned = ClientMetadata.loads(record).assignment.active_tps
            active[member["member_id"]] = {tp.partition for tp in owned}
    return active
