"""How soon work goes on after a worker is lost, and what a restore costs as a pipeline ages."""

import signal
import time

from benchmarks.reference.job import Job
from benchmarks.reference.tables import print_header, print_row
from benchmarks.system.rig import ALL_ROLES, rig_for
from sketchwood.workers.kafka.admin.watermarks import watermarks
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.layout import Layout
from sketchwood.workers.kafka.topic_reader import read_topic


def takeover(options, broker):
    print_header("The other worker gets", "Seconds until this one runs every slot")
    for how in signal.SIGTERM, signal.SIGKILL:
        with rig_for(Job(), broker, [ALL_ROLES, ALL_ROLES]) as rig:
            rig.burst(options.events)
            (survivor, victim), since = rig.workers, len(rig.workers[0].log)
            started = time.monotonic()
            victim.stop(how)
            while survivor.log[since:].count("with slots [0, 1, 2, 3]") < 2:
                assert time.monotonic() - started < 120, survivor.log
                time.sleep(0.05)
            print_row(how.name, f"{time.monotonic() - started:.1f}")


def restore(options, broker):
    """One bucket for all time, so the state stops growing while the changelog does not."""
    print_header("Checkpoints", "Records ever written", "MB in the changelog", "Seconds to ready, empty disk")
    for checkpoints in 30, 150:
        with rig_for(Job(model=False, every=None), broker, flags=["--checkpoint-interval", 0.1]) as rig:
            cluster = rig.cluster
            rig.burst(1_000_000)
            for _ in range(checkpoints):
                rig.burst(2000)
            rig.workers[0].stop()
            time.sleep(10)  # for the broker to compact
            changelog = cluster.topics.find(Layout(cluster.name).changelog("ingest"))
            written = sum(end for _, end in watermarks(cluster.topics, changelog))
            lots = read_topic(Connection(broker), changelog)
            held = sum(len(record.value() or b"") for lot in lots for record in lot.records)
            started = time.monotonic()
            cluster.until(cluster.start(quick=False).is_ready)
            print_row(checkpoints, f"{written:,}", f"{held / 1e6:,.0f}", f"{time.monotonic() - started:.1f}")
