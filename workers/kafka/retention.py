"""Keeps a topic's records from expiring by the broker's defaults."""

import logging
from collections.abc import Mapping

from confluent_kafka import KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    ResourceType,
)

from sketchwood.workers.kafka.layout import KEPT_FOR_EVER
from sketchwood.workers.kafka.topics import TIMEOUT_S, Topics

log = logging.getLogger(__name__)

KEEPING = [ConfigEntry(*each, incremental_operation=AlterConfigOpType.SET) for each in KEPT_FOR_EVER.items()]


def ensure_kept_topic(topics: Topics, name: str, settings: Mapping[str, str]) -> None:
    if topics.ensure(name, 1, settings).id:  # the embedded broker has no settings
        lift_default_retention(topics, name)


def lift_default_retention(topics: Topics, name: str) -> None:
    """A limit that is set on the topic itself is someone's choice, and stays."""
    topic = ConfigResource(ResourceType.TOPIC, name)
    try:
        found = topics.admin.describe_configs([topic], request_timeout=TIMEOUT_S)[topic].result()
        inherited = [
            entry
            for entry in KEEPING
            if found[entry.name].value != entry.value
            and found[entry.name].source != ConfigSource.DYNAMIC_TOPIC_CONFIG.value
        ]
        if inherited:
            topic = ConfigResource(ResourceType.TOPIC, name, incremental_configs=inherited)
            topics.admin.incremental_alter_configs([topic], request_timeout=TIMEOUT_S)[topic].result()
    except KafkaException as error:
        log.warning(
            'Cannot make sure that topic "%s" keeps its records (%s). Allow DescribeConfigs and AlterConfigs '
            "on it, or see that it has retention.ms=-1 and retention.bytes=-1.",
            name,
            error.args[0].str(),
        )
