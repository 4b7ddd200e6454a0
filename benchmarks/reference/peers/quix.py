"""Quix Streams. Tallies live in memory, and go to the state store as each checkpoint begins."""

import time

from quixstreams import Application, message_context
from quixstreams.sinks import BaseSink

from benchmarks.reference.peers.tally import Tally, read_orders, report

orders = read_orders()
tallies = {}
states = {}  # of the partitions that have had a record since the last checkpoint
unread = orders.events


def count(record):
    """True for a partition's first record of a checkpoint: only that one pays for the stateful step."""
    global unread
    partition = message_context().partition
    if partition not in states:
        return True
    tallies[partition].add(record)
    unread -= 1
    if unread <= 0:
        app.stop()
    return False


def open_state(record, state):
    global unread
    partition = message_context().partition
    if partition not in tallies:
        tallies[partition] = Tally(orders).restore(state.get_bytes)
        unread -= tallies[partition].seen
    states[partition] = state
    count(record)


class SaveTallies(BaseSink):
    """Quix flushes sinks first, then sends the changelog, then commits the offsets."""

    began = None

    def add(self, *record, **details):
        pass

    def flush(self):
        SaveTallies.began = time.monotonic()
        for partition, state in states.items():
            tallies[partition].save(state.set_bytes)
        states.clear()


def begin_paced():
    """Quix's own interval is fixed. This runs as each checkpoint ends."""
    if SaveTallies.began:
        context.commit_interval = orders.interval_after(time.monotonic() - SaveTallies.began)
        SaveTallies.began = None
    type(context).init_checkpoint(context)


app = Application(
    orders.broker,
    consumer_group=orders.name,
    auto_offset_reset="earliest",
    commit_interval=orders.save_every_s,
    state_dir=orders.folder,
    # At start-up, each partition's requests queue behind a waiting fetch.
    consumer_extra_config={"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 20},
    producer_extra_config={"message.max.bytes": orders.largest_record},
    broker_availability_timeout=0,  # a check that would run for every record
    loglevel="WARNING",
)
context = app._processing_context
context.init_checkpoint = begin_paced
topic = app.topic(orders.topic, value_deserializer="bytes")
app.dataframe(topic).filter(count).update(open_state, stateful=True).sink(SaveTallies())
app.run()
report(tallies.values())
