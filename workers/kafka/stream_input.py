"""One stream's records, from Kafka to its tasks and its dead letters."""

import logging

from sketchwood.schemas.batch import Copy
from sketchwood.schemas.dead_letters import dead_letter_topic, to_dead_letter
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.schemas.stream import Stream
from sketchwood.workers.agents.clock import wall_clock
from sketchwood.workers.agents.ingest import Arrival, IngestTask
from sketchwood.workers.input.records import Decoder
from sketchwood.workers.input.records.registry import Registry, RegistryUnavailableError
from sketchwood.workers.kafka.reader import Fetched
from sketchwood.workers.state.journal import Journal, Output

log = logging.getLogger(__name__)

_RECORDS_BEFORE_SUSPECTING_A_TYPO = 100


class StreamInput:
    def __init__(self, pipeline: Pipeline, stream: Stream, registry: Registry | None) -> None:
        self.stream = stream
        self._registry = registry
        self._decoder = Decoder(stream, registry)
        self._dead_letter_topic = dead_letter_topic(pipeline.name)
        self._records_read = 0

    def can_read(self, fetched: Fetched) -> bool:
        try:
            Decoder(self.stream, self._registry).decode(fetched.records)
        except RegistryUnavailableError:
            return False
        return True

    def process(
        self, fetched: Fetched, compacted: list[range], tasks: list[IngestTask], journal: Journal
    ) -> None:
        tp, records, end = fetched
        decoded = self._decoder.decode(records)
        self._warn_of_absent_fields(len(records))
        rejected, letters = [], []
        for position, reason in decoded.rejected:
            record = records[position]
            rejected.append(record.offset())
            if readers := [task for task in tasks if task.offset <= rejected[-1]]:
                mark = decoded.copies.get(rejected[-1])
                elements = decoded.rejected_elements.get(rejected[-1])
                missed_by = filter(None, (_name_in_letter(task, mark, elements) for task in readers))
                letters.append(Output(*to_dead_letter(self.stream, tp.partition, record, reason, missed_by)))
        journal.publish(self._dead_letter_topic, letters)
        arrival = Arrival(
            decoded.batch,
            end,
            rejected,
            decoded.tombstones,
            decoded.copies,
            compacted,
            decoded.filtered,
            decoded.rejected_elements,
        )
        now = wall_clock()
        for task in tasks:
            task.receive(arrival, now)

    def _warn_of_absent_fields(self, records: int) -> None:
        before, stream = self._records_read, self.stream.name
        self._records_read = read = before + records
        if before < _RECORDS_BEFORE_SUSPECTING_A_TYPO <= read:
            for field in self._decoder.never_seen:
                log.warning('%s: none of the first %d records has a field "%s". A typo?', stream, read, field)


def _name_in_letter(task: IngestTask, copy: Copy | None, elements: list[int] | None) -> bytes | None:
    """Of a record that was sent again, a task still lacks only what it lacked before."""
    if copy and not task.missed(copy):
        return None
    lacked = task.misses.elements_in(copy) if copy else None
    if lacked is not None:
        elements = [each for each in elements or lacked if each in lacked]
    return task.misses.name if elements is None else task.misses.name_for(elements) if elements else None
