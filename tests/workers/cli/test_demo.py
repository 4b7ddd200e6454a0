import asyncio
import os
import re
import signal
import subprocess
from contextlib import ExitStack, closing

import pytest

from sketchwood.workers.cli.demo.cluster import Cluster
from sketchwood.workers.cli.demo.shop import Shop
from sketchwood.workers.kafka.demo_broker import PARTITIONS
from sketchwood.workers.kafka.reader import PartitionReader, TopicPartition
from tests.support.web import samples_at
from tests.support.workers import SKETCHWOOD


def _bounded(shown):
    """Each row's bounds and exact value."""
    number = r"(-?[\d,.]*\d)"
    rows = re.findall(rf"{number} to {number} +{number}", shown)
    return [[float(cell.replace(",", "")) for cell in row] for row in rows]


def test_the_demo_shows_a_dip_and_a_recovery_and_right_answers_and_leaves_nothing_running(monkeypatch):
    monkeypatch.setenv("SKETCHWOOD_LOG_FORMAT", "json")  # meant for the user's own workers
    with subprocess.Popen(
        [*SKETCHWOOD, "demo"], stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as demo:
        shown = demo.stdout.read()
    assert demo.returncode == 0
    before, after = ([float(p) for p in re.findall(r"(\d+\.\d)%", half)] for half in shown.split("habits"))
    assert before[-1] > 92 > 75 > after[0]
    assert after[-1] > 92
    assert re.search(r"count\(\*\) FROM visits +120,000 +no error +120,000", shown)
    answers, window = (_bounded(part) for part in shown.split("OVER (ORDER BY"))
    assert re.search(r"median\(price\).* to ", shown)
    assert len(answers) >= 4
    assert len(window) == 3
    assert window[1][1] < -5_000  # fewer users come once habits have changed
    for low, high, exact in answers + window:  # one in twenty may miss its bounds, but not by much
        assert low - (high - low) / 2 <= exact <= high + (high - low) / 2
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)


def _restored_by(log):
    """How many ingest changelog records the worker with this log has put on its disk."""
    samples = samples_at(re.search(r"Listening on (\S+)", log)[1])
    by_role = {s.labels["role"]: s.value for s in samples if s.name == "sketchwood_restored_records_total"}
    return by_role["ingest"]


def test_a_takeover_needs_nothing_that_the_embedded_broker_has_dropped():
    """It compacts nothing, and keeps only a partition's newest megabytes. A freeze causes a takeover."""
    with ExitStack() as stack:
        cluster, shop = Cluster(stack, None), Shop()
        changelog = f"{cluster.pipeline.name}.ingest-changelog"
        slots = [TopicPartition(changelog, partition) for partition in range(PARTITIONS)]
        reader = stack.enter_context(closing(PartitionReader(cluster._connection, "test")))

        def feed(total):
            cluster.send("visits", shop.visits(2_000, changed=False))
            cluster.until(lambda: cluster.client.query("SELECT count(*) FROM visits").rows[0][0] == total)

        def wait_for_standbys():
            logged = sum(reader.bounds(tp)[1] for tp in slots)
            cluster.until(lambda: _restored_by(cluster._log(0)) + _restored_by(cluster._log(1)) >= logged)

        feed(2_000)
        written = {tp: reader.bounds(tp)[1] for tp in slots}
        while any(reader.bounds(tp)[0] < written[tp] for tp in slots):
            wait_for_standbys()  # a flood would drop records that none has yet
            for tp in slots * 14:
                cluster._sender.send(changelog, b"\xff", os.urandom(200_000), partition=tp.partition)
                asyncio.run(cluster._sender.flush())
        feed(4_000)
        cluster._workers[1].send_signal(signal.SIGSTOP)
        feed(6_000)
