"""Finds out what a login may do, by requests that can have no effect. That works with any authorizer."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from aiokafka import errors
from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.group import HeartbeatRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.produce import ProduceRequest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, ResourceType  # type: ignore[attr-defined]

from sketchwood.workers.kafka.admin.needs import Right
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.faust.credentials import aiokafka_settings
from sketchwood.workers.kafka.retention import KEEPING
from sketchwood.workers.kafka.topics import TIMEOUT_S, BrokerError, Topics

_NO_PARTITION = 2**31 - 1  # a broker checks the right first, and then finds no such partition
_DENIED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)


async def missing_rights(connection: Connection, topics: Topics, rights: Sequence[Right]) -> list[Right]:
    client = AIOKafkaClient(**aiokafka_settings(connection))
    try:
        await client.bootstrap()
        return [right for right in rights if await _error_for(right, client, topics) in _DENIED]
    except (errors.KafkaError, OSError) as error:
        raise BrokerError(f"cannot try the rights at {connection.broker}: {error}") from error
    finally:
        await client.close()


async def _error_for(right: Right, client: AIOKafkaClient, topics: Topics) -> Any:
    node, name = client.get_random_node(), right.name
    match right.operation, right.resource:
        case "Read", "group":
            return (await client.send(node, HeartbeatRequest(name, -1, "no member"))).error_code
        case "Describe", "group":
            return (await client.send(node, OffsetFetchRequest(name, []))).error_code
        case "Describe", _:
            return (await client.send(node, MetadataRequest([name], False))).topics[0][0]
        case "Read", _:
            request = FetchRequest(0, 0, 1, 0, [(name, [(_NO_PARTITION, 0, 1)])])
            return (await client.send(node, request)).topics[0][1][0][1]
        case "Write", _:
            request = ProduceRequest(None, 1, TIMEOUT_S * 1000, [(name, [(_NO_PARTITION, b"")])])
            return (await client.send(node, request)).topics[0][1][0][1]
        case "DescribeConfigs", _:
            topic = ConfigResource(ResourceType.TOPIC, name)
            return _error_of(topics.admin.describe_configs([topic], request_timeout=TIMEOUT_S)[topic])
    topic = ConfigResource(ResourceType.TOPIC, name, incremental_configs=KEEPING)
    trial = topics.admin.incremental_alter_configs([topic], validate_only=True, request_timeout=TIMEOUT_S)
    return _error_of(trial[topic])


def _error_of(request: Future[Any]) -> int:
    try:
        request.result()
    except KafkaException as error:
        return int(error.args[0].code())
    return 0
