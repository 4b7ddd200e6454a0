"""A worker that is killed at a step of an upgrade: `python -m tests.stored.dying_worker STEP worker ...`."""

import os
import signal
import sys
from itertools import count

from sketchwood.workers.agents.format_1.ledger import FENCE
from sketchwood.workers.cli.main import main
from sketchwood.workers.kafka.journal import KafkaJournal
from sketchwood.workers.kafka.layout import Layout
from sketchwood.workers.state import keys

# The method, which of its calls count, and how many of those reach Kafka.
STEPS = {
    "before a manifest": ("put", lambda slot, key, value: keys.is_manifest(key), 1),
    "before a fence": ("put", lambda slot, key, value: value == FENCE, 1),
    "amid deletions": ("put", lambda slot, key, value: value is None, 30),
    "amid deltas": ("send_to_aggregator", lambda *_: True, 9),
}


def die_at(method, counts, survived):
    original, calls = getattr(KafkaJournal, method), count()

    def dying(journal, *arguments):
        if counts(*arguments) and next(calls) == survived:
            journal._sender._producer.flush()
            os.kill(os.getpid(), signal.SIGKILL)
        original(journal, *arguments)

    setattr(KafkaJournal, method, dying)


if __name__ == "__main__":
    die_at(*STEPS[sys.argv.pop(1)])
    # A group of its own, so that the next worker need not wait for this one's session to end.
    Layout.group = lambda layout, role: f"{layout.pipeline}.{role}-{os.getpid()}"
    main()
