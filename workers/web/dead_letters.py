"""Why the newest dead letters could not be read."""

from collections import Counter

import msgspec

from sketchwood.schemas.dead_letters import Origin, dead_letter_topic, from_dead_letter
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.pieces import Assembler
from sketchwood.workers.kafka.topic_reader import read_topic
from sketchwood.workers.kafka.topics import Topics

_NEWEST = 200


class Reason(msgspec.Struct):
    stream: str
    reason: str
    letters: int
    partition: int  # these two are of the last such record
    offset: int


def newest_reasons(pipeline_name: str, connection: Connection) -> list[Reason]:
    """The commonest first. A record that was dead-lettered twice counts once."""
    topic, assembler = Topics(connection).find(dead_letter_topic(pipeline_name)), Assembler()
    reasons: dict[Origin, str] = {}
    for lot in read_topic(connection, topic, _NEWEST) if topic else ():
        letters = filter(None, map(from_dead_letter, assembler.whole(lot.records)))
        reasons |= {letter.origin: letter.reason for letter in letters}
    counts = Counter((origin.stream, reason) for origin, reason in reasons.items())
    last = {(origin.stream, reason): origin for origin, reason in reasons.items()}
    return [Reason(*key, count, last[key].partition, last[key].offset) for key, count in counts.most_common()]
