"""The peer that keeps nothing: a loop over confluent-kafka's batches, with one tally for all partitions."""

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.reference.peers.tally import Tally, read_orders, report

orders = read_orders()
settings = {"group.id": orders.name, "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
consumer = Consumer({"bootstrap.servers": orders.broker, **settings})
consumer.assign([TopicPartition(orders.topic, p, OFFSET_BEGINNING) for p in range(orders.partitions)])
tally = Tally(orders)
while tally.seen < orders.events:
    for message in consumer.consume(10_000, 0.1):
        tally.add(message.value())
consumer.close()
report([tally])
