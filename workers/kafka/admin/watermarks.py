"""Where a topic's partitions start and end, in two requests however many there are."""

from confluent_kafka import IsolationLevel, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from sketchwood.workers.kafka.topics import TIMEOUT_S, Topic, Topics


def watermarks(topics: Topics, topic: Topic) -> list[tuple[int, int]]:
    """For each partition, the first offset that it still has and the one after its last committed."""

    def offsets(which: OffsetSpec) -> list[int]:
        wanted = {TopicPartition(topic.name, partition): which for partition in range(topic.partitions)}
        requests = topics.admin.list_offsets(
            wanted, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=TIMEOUT_S
        )
        return [requests[tp].result().offset for tp in sorted(requests, key=lambda tp: tp.partition)]

    try:
        firsts, ends = offsets(OffsetSpec.earliest()), offsets(OffsetSpec.latest())  # type: ignore[no-untyped-call]
    except KafkaException as error:
        raise topics.failure(f'look up the offsets of topic "{topic.name}"', error) from error
    return list(zip(firsts, ends, strict=True))
