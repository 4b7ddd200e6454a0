"""The topics and the rights that a pipeline's workers need."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from sketchwood.schemas.dead_letters import dead_letter_topic, receipts_topic
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.kafka import layout as own
from sketchwood.workers.kafka.admin.watermarks import watermarks
from sketchwood.workers.kafka.recovery import RESTART_AND_RESEND
from sketchwood.workers.kafka.topics import Topic, Topics


class NeededTopic(NamedTuple):
    name: str
    partitions: int
    settings: Mapping[str, str]


class Right(NamedTuple):
    operation: str  # as kafka-acls.sh spells it
    resource: Literal["topic", "group"]
    name: str


def input_topics(pipeline: Pipeline) -> list[str]:
    return sorted({stream.topic for stream in pipeline.streams.values() if pipeline.users_of(stream.name)})


def needed_topics(pipeline: Pipeline, slots: int) -> list[NeededTopic]:
    layout = own.Layout(pipeline.name)
    topics = [
        NeededTopic(layout.changelog("ingest"), slots, own.CHANGELOG_SETTINGS),
        NeededTopic(layout.merge, own.MERGE_PARTITIONS, own.MERGE_SETTINGS),
        NeededTopic(layout.changelog("aggregate"), own.MERGE_PARTITIONS, own.CHANGELOG_SETTINGS),
        NeededTopic(dead_letter_topic(pipeline.name), 1, own.DEAD_LETTER_SETTINGS),
        NeededTopic(receipts_topic(pipeline.name), 1, own.RECEIPT_SETTINGS),
    ]
    for model in map(pipeline.model, pipeline.models):
        topics.append(NeededTopic(model.drift_topic, 1, own.KEPT_FOR_EVER))
        topics.append(NeededTopic(model.updates_topic, 1, own.UPDATES_SETTINGS))
        if model.sides:
            topics.append(NeededTopic(model.join_topic, model.model.learners or slots, own.JOIN_SETTINGS))
        if model.model.output is not None:
            topics.append(NeededTopic(model.model.output, slots, {}))
    topics += [NeededTopic(query.output, 1, {}) for query in pipeline.queries.values() if query.output]
    return list({topic.name: topic for topic in topics}.values())


def check_partitions(topics: Topics, topic: Topic, wanted: int, layout: own.Layout) -> None:
    """An ingest changelog that has been written to keeps its slots, though the inputs grow."""
    if topic.partitions >= wanted:
        return
    problem = f'topic "{topic.name}" needs {wanted} partitions, and has {topic.partitions}'
    if topic.name in (layout.merge, layout.changelog("aggregate")):
        cause = "the broker may have created it for another client"
        raise SketchwoodError(f"{problem}: {cause}. Delete it. {RESTART_AND_RESEND}")
    if topic.name == layout.changelog("ingest") and not any(end for _, end in watermarks(topics, topic)):
        raise SketchwoodError(f"{problem}. It is empty: delete it, or give it as many as the largest input.")


def needed_rights(pipeline: Pipeline, roles: Collection[str]) -> list[Right]:
    """Once the topics exist. Until then a role also needs Create on each of them that it has a right on."""
    layout, inputs = own.Layout(pipeline.name), input_topics(pipeline)
    models = [pipeline.model(name) for name in pipeline.models]
    joins = [model.join_topic for model in models if model.sides]
    outputs = [model.model.output for model in models if model.model.output]
    kept = [dead_letter_topic(pipeline.name), *(model.drift_topic for model in models)]
    published = [query.output for query in pipeline.queries.values() if query.output]
    updates = [model.updates_topic for model in models]
    ingested, merge, aggregated = layout.changelog("ingest"), layout.merge, layout.changelog("aggregate")
    on_topics = {
        "ingest": {
            "Read": [*inputs, ingested, *joins],
            "Write": [ingested, *joins, merge, *kept, *outputs],
            "DescribeConfigs": [*inputs, ingested, *joins, merge, *kept],
            "AlterConfigs": kept,
        },
        "aggregate": {
            "Read": [merge, aggregated],
            "Write": [aggregated, *updates],
            "DescribeConfigs": [merge, aggregated, *updates],
        },
        "query": {"Read": [aggregated], "Write": published, "Describe": [*inputs, merge, *updates]},
    }
    rights = [Right(op, "topic", n) for role in roles for op, names in on_topics[role].items() for n in names]
    for role in roles:
        if role == "query":
            rights.append(Right("Describe", "group", layout.offsets_group(role)))
            rights += [Right("Read", "group", layout.group("queries"))] * bool(pipeline.queries)
        else:
            rights += [
                Right("Read", "group", each) for each in (layout.group(role), layout.offsets_group(role))
            ]
    return list(dict.fromkeys(rights))
