"""What many clients that repeat a heavy query leave of ingest, and of cheap queries."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np

from benchmarks.reference.job import Job
from benchmarks.reference.tables import print_header, print_row
from benchmarks.system.latency import COUNT
from benchmarks.system.rig import rig_for
from tests.support.web import call

CLIENTS, RATE = 50, 20_000
HEAVY = """
    SELECT site, date_trunc('minute', ts) AS minute, count(DISTINCT user) AS users, median(amount)
    FROM events GROUP BY ALL ORDER BY users DESC LIMIT {}
"""


def overload(options, broker):
    replies = "Finished", "Refused", "Past the deadline"
    print_header("Clients", "Heavy alone s", *replies, "`count(*)` p50 s", "Slowest s", "Behind s")
    with rig_for(Job(rate=100, sites=200), broker) as rig:
        rig.burst(options.events)
        url = rig.workers[0].url
        _timed(url, HEAVY.format(1))
        alone = _timed(url, HEAVY.format(2))
        for name, texts in (("one text", 1), ("a text each", CLIENTS)):
            outcomes, counts, behind_s = _flood(rig, url, texts, 3 * options.seconds)
            times = (f"{each:.2f}" for each in (np.median(counts), max(counts), behind_s))
            replies = [outcomes.pop(status, 0) for status in (200, 429, 400)]
            print_row(f"{CLIENTS}, {name}", f"{alone:.2f}", *replies, *times)
            assert not outcomes, outcomes


def _flood(rig, url, texts, seconds):
    """Replies by status, the times of `count(*)`, and how long after the last event it was counted."""
    stop, counts = threading.Event(), []
    records = list(islice(rig.records, int(RATE * seconds)))

    def repeat(client):
        outcomes = Counter()
        while not stop.is_set():
            outcomes[call(url, "/query", {"sql": HEAVY.format(10 + client % texts)}).status] += 1
        return outcomes

    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        clients = [pool.submit(repeat, client) for client in range(CLIENTS)]
        try:
            sending = pool.submit(rig.send_paced, records, RATE)
            while not sending.done():
                counts.append(_timed(url, COUNT))
                time.sleep(0.2)
            while call(url, "/query", {"sql": COUNT}).json["rows"][0][0] < rig.sent:
                time.sleep(0.2)
            behind_s = time.monotonic() - sending.result()[-1]
        finally:
            stop.set()
    return sum((client.result() for client in clients), Counter()), counts, behind_s


def _timed(url, sql):
    started = time.monotonic()
    reply = call(url, "/query", {"sql": sql})
    assert reply.status == 200, reply.body
    return time.monotonic() - started
