"""A plain Faust agent. Tallies live in memory, and go to a RocksDB table before their events are acked."""

import asyncio
import time
from collections import defaultdict
from functools import partial

import faust

from benchmarks.reference.peers.tally import Tally, read_orders, report


async def main(orders):
    app = faust.App(
        orders.name,
        broker=f"kafka://{orders.broker}",
        store="rocksdb://",
        datadir=orders.folder,
        loop=asyncio.get_running_loop(),
        topic_partitions=orders.partitions,
        topic_disable_leader=True,
        broker_max_poll_records=10_000,
        stream_buffer_maxsize=32_768,
        producer_max_request_size=orders.largest_record,
        web_enabled=False,
    )
    changelog = app.topic(f"{orders.name}-changelog", value_serializer="raw")
    table = app.Table("tallies", key_type=str, value_type=bytes, changelog_topic=changelog)
    tallies, unsaved, due = {}, defaultdict(list), defaultdict(float)
    done = asyncio.Event()

    def get(partition, key):
        return table.get(f"{partition}/{key}")

    def put(partition, key, value):
        table[f"{partition}/{key}"] = value

    @app.agent(app.topic(orders.topic, value_serializer="raw"))
    async def count(stream):
        share = orders.events // orders.partitions
        async for event in stream.noack().events():
            partition = event.message.partition
            if partition not in tallies:
                tallies[partition] = Tally(orders).restore(partial(get, partition))
                due[partition] = time.monotonic() + orders.save_every_s
            tally = tallies[partition]
            if (
                event.message.offset >= tally.seen
            ):  # Faust commits on its own timer, so a restart replays some
                tally.add(event.value)
            unsaved[partition].append(event)
            if tally.seen == share or time.monotonic() > due[partition]:
                began = time.monotonic()
                tally.save(partial(put, partition))
                for saved in unsaved.pop(partition):
                    await stream.ack(saved)
                due[partition] = time.monotonic() + orders.interval_after(time.monotonic() - began)
                if sum(tally.seen for tally in tallies.values()) >= orders.events:
                    done.set()

    await app.start()
    await done.wait()
    await app.stop()
    report(tallies.values())


asyncio.run(main(read_orders()))
