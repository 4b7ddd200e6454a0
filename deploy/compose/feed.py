"""Sends a generated shop's visits for ever. Every two minutes its customers change their habits."""

import os
import time
from itertools import count

from sketchwood.schemas.pipeline import load_pipeline
from sketchwood.workers.cli.demo.shop import Shop, as_records
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.sender import Sender
from sketchwood.workers.kafka.topics import Topics

PARTITIONS = 4
VISITS_A_SECOND = 2000

connection = Connection.from_environment(os.environ["SKETCHWOOD_BROKER"])
topic = load_pipeline("shop.toml").stream("visits").topic
Topics(connection).ensure(topic, PARTITIONS)
shop, sender = Shop(), Sender(connection)
for second in count():
    visits = shop.visits(VISITS_A_SECOND, changed=second // 120 % 2 == 1)
    for number, record in enumerate(as_records(visits)):
        sender.send(topic, None, record, partition=number % PARTITIONS)
    sender.poll()
    time.sleep(1)
