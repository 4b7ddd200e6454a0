"""How soon an event shows in answers, and how fast a busy worker replies."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np

from benchmarks.reference.bench import until_counted
from benchmarks.reference.job import Job
from benchmarks.reference.tables import print_header, print_row
from benchmarks.system.rig import rig_for
from sketchwood.workers.kafka.connection import Connection
from sketchwood.workers.kafka.reader import PartitionReader, TopicPartition

TRICKLE = 100
SETTLE_S = 65  # for the last snapshots and folds
COUNT = "SELECT count(*) FROM events"
BY_SITE = "SELECT site, count(DISTINCT user), median(amount) FROM events GROUP BY site"


def freshness(options, broker):
    print_header("Load", "Events a second", "p50 s", "p99 s", "CPU, of a core")
    with rig_for(Job(), broker) as rig:
        half = options.events / sum(rig.burst(options.events).cpu_s) / 2
        rate, delays = _delays(rig, half, options.seconds)
        print_row("Half", f"{rate:,.0f}", *_percentiles(delays, 50, 99), "")
        rate, delays = _delays(rig, TRICKLE, options.seconds)
        # Apart from the delays, because asking for answers costs more than the trickle does.
        records = list(islice(rig.records, int(TRICKLE * options.seconds)))
        trickle = rig.spent_on(lambda: rig.send_paced(records, TRICKLE))
        print_row("Trickle", f"{rate:,.0f}", *_percentiles(delays, 50, 99), _load(trickle))
        until_counted(rig.cluster, rig.job, rig.sent)
        time.sleep(SETTLE_S)
        print_row("Idle", 0, "", "", _load(rig.spent_on(lambda: time.sleep(options.seconds))))


def catch_up(options, broker):
    print_header("Request while catching up", "Requests", "p50 ms", "p99 ms", "Slowest ms")
    with rig_for(Job(), broker) as rig:
        url, client = rig.workers[0].url, rig.cluster.client(rig.workers[0])
        requests = {
            "`/healthz`": lambda: urlopen(f"{url}/healthz").close(),
            "`/readyz`": lambda: _probe(f"{url}/readyz"),
            "`count(*)`": lambda: client.query(COUNT),
            "Distinct users and median by site": lambda: client.query(BY_SITE),
            "`model`": lambda: client.describe("tree"),
        }
        times_ms = {name: [] for name in requests}

        def ask():
            for name, request in requests.items():
                started = time.monotonic()
                request()
                times_ms[name].append((time.monotonic() - started) * 1000)
                time.sleep(0.01)

        rig.burst(options.events, meanwhile=ask)
    for name, taken in times_ms.items():
        print_row(name, len(taken), *_percentiles(taken, 50, 99, 100, digits=0))


def _probe(url):
    with suppress(HTTPError):  # "not ready" is a reply too
        urlopen(url).close()


def _delays(rig, rate, seconds):
    """The rate reached, and each event's seconds from being sent to the first answer that covers it."""
    records = list(islice(rig.records, int(rate * seconds)))
    client, partitions = rig.cluster.client(rig.workers[0]), range(rig.job.partitions)
    with closing(PartitionReader(Connection(rig.cluster.broker), rig.topic)) as reader:
        firsts = np.array(
            [reader.bounds(TopicPartition(rig.topic, partition))[1] for partition in partitions]
        )
    number = np.arange(len(records))
    offsets = firsts[number % len(partitions)] + number // len(partitions)
    shown, deadline = np.full(len(records), np.inf), time.monotonic() + seconds + 120
    answers = []
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(rig.send_paced, records, rate)
        ends = [offsets[partition :: len(partitions)][-1] + 1 for partition in partitions]
        while not answers or any(answers[-1][1].get(p, 0) < ends[p] for p in partitions):
            assert time.monotonic() < deadline, "the events have not shown"
            time.sleep(0.1)
            covered = client.query(COUNT).covers.offsets["events"]
            answers.append((time.monotonic(), covered))
        sent = sending.result()
    for at, covered in reversed(answers):
        shown[offsets < np.array([covered.get(p, 0) for p in partitions])[number % len(partitions)]] = at
    return len(records) / (sent[-1] - sent[0]), shown - sent


def _percentiles(values, *shares, digits=2):
    return (f"{value:.{digits}f}" for value in np.percentile(values, shares))


def _load(spent):
    return f"{sum(spent.cpu_s) / spent.wall_s:.1%}"
