"""Tries all that workers will need of a cluster, and changes nothing there."""

import asyncio
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.kafka.admin.needs import (
    NeededTopic,
    check_partitions,
    input_topics,
    needed_rights,
    needed_topics,
)
from sketchwood.workers.kafka.admin.rights import missing_rights
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.layout import UPDATES_SETTINGS, Layout
from sketchwood.workers.kafka.registry import registry_of
from sketchwood.workers.kafka.topics import Topics


@dataclass
class Preflight:
    rights: int  # how many were tried
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    can_sample: bool = True  # the inputs can be read and decoded


def preflight(pipeline: Pipeline, connection: Connection, roles: Collection[str]) -> Preflight:
    topics, rights = Topics(connection), needed_rights(pipeline, roles)
    missing = asyncio.run(missing_rights(connection, topics, rights))
    report = Preflight(len(rights))
    for operation, resource, name in missing:
        lack = f'{operation} is not allowed on {resource} "{name}"'
        if operation.endswith("Configs"):
            report.notes.append(f"{lack}, so workers cannot make sure of its settings.")
        else:
            report.problems.append(f"{lack}. `sketchwood topics` prints the ACLs.")
    unreadable = {right.name for right in missing if right.operation in ("Read", "Describe")}
    report.can_sample = "ingest" in roles and unreadable.isdisjoint(input_topics(pipeline))
    inputs = filter(None, map(topics.find, set(input_topics(pipeline)) - unreadable))
    for needed in needed_topics(pipeline, max((topic.partitions for topic in inputs), default=1)):
        own = [right for right in rights if right.resource == "topic" and right.name == needed.name]
        if not set(own) <= set(missing):  # with no right on it, even a look is refused
            try:
                report.notes += _try_topic(topics, needed, Layout(pipeline.name))
            except SketchwoodError as error:
                report.problems.append(str(error))
    if any(stream.format in ("avro", "protobuf") for stream in pipeline.streams.values()):
        try:
            if (registry := registry_of(connection)) is None:
                raise SketchwoodError("there is no schema registry. Set SKETCHWOOD_REGISTRY_URL.")
            registry.check()
        except SketchwoodError as error:
            report.can_sample = False
            report.problems.append(str(error))
    return report


def _try_topic(topics: Topics, needed: NeededTopic, layout: Layout) -> Iterator[str]:
    name, partitions, settings = needed
    if (found := topics.find(name)) is None:
        if refused := topics.accepted(*needed).refused:
            yield f'The broker refuses {refused} for topic "{name}". Workers will do without.'
        return
    if settings is not UPDATES_SETTINGS:
        topics.check_cleanup(found, settings)
    check_partitions(topics, found, partitions, layout)
