import os
import threading
from contextlib import closing
from itertools import count as numbers

import numpy as np
import pyarrow as pa
import pytest

from sketchwood.schemas.duration import SECOND
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.agents.local import journal as local_journal
from sketchwood.workers.agents.local.folder import database_in
from sketchwood.workers.client import Client
from sketchwood.workers.state import keys
from sketchwood.workers.state.disk import RocksDisk, open_database
from sketchwood.workers.state.store import StateStore
from tests.support.engine import batch_of, ingest
from tests.support.folders import Killed, killed_at_write, stored_keys

TEXT = """
name = "shop"
[streams.visits]
fields = { site = "integer", user = "integer" }
[[streams.visits.rollups]]
by = ["site"]
every = "1m"
distinct = ["user"]
"""
PIPELINE = parse_pipeline(TEXT)
(ROLLUP,) = PIPELINE.definitions


def visits(sites, seconds_apart=10):
    columns = pa.record_batch(
        {"site": sites, "user": np.random.default_rng(len(sites)).integers(0, 2**40, len(sites))}
    )
    return {"visits": batch_of(columns, np.arange(len(sites)) * seconds_apart * SECOND)}


def counts(client):
    return dict(map(tuple, client.query("SELECT site, count(*) FROM visits GROUP BY site").rows))


def live_pages(state):
    """Their keys, and their size."""
    with closing(RocksDisk(open_database(database_in(state)))) as disk:
        store = StateStore(disk, keys.shard_store(ROLLUP.id, 0))
        return store.live_keys(), sum(page.size for page in store.pages.values())


def page_keys(state):
    return {key for key in stored_keys(state, keys.FORMAT) if not keys.is_manifest(key)}


def test_a_run_killed_at_any_write_leaves_its_last_commit_and_the_next_run_no_garbage(tmp_path, monkeypatch):
    monkeypatch.setattr(local_journal, "UNFLUSHED_LIMIT", 1)
    commits = set()
    for write in numbers():
        state = tmp_path / str(write)
        state.mkdir()
        ingest(PIPELINE, state, visits(np.arange(300) % 3), partitions=2)
        try:
            with killed_at_write(write):
                ingest(PIPELINE, state, visits(np.full(200, 7)), 2, rows_at_once=100, save_each=True)
            break
        except Killed:
            left = counts(Client(PIPELINE, state=state))
        commits.add(saved := left.pop(7, 0))
        assert left == {0: 100, 1: 100, 2: 100}
        # Other rows now take the same offsets.
        later = counts(ingest(PIPELINE, state, visits(np.arange(900) % 3), partitions=2))
        assert (later.pop(7, 0), later) == (saved, {0: 400, 1: 400, 2: 400})
        assert page_keys(state) == live_pages(state)[0]
    assert commits == {0, 100, 200}


def test_what_a_killed_run_wrote_for_a_rollup_goes_even_if_the_rollup_has_left_the_pipeline(tmp_path):
    with pytest.raises(Killed), killed_at_write(1):
        ingest(PIPELINE, tmp_path, visits(np.arange(300) % 3))
    assert page_keys(tmp_path)
    ingest(parse_pipeline(TEXT.replace("1m", "1h")), tmp_path, {})
    assert not page_keys(tmp_path)


def test_a_folder_is_one_copy_of_the_live_pages_and_little_more_when_a_run_ends(tmp_path):
    ingest(PIPELINE, tmp_path, visits(np.arange(300_000) % 50, 0), 4, rows_at_once=10_000, save_each=True)
    live_keys, live_bytes = live_pages(tmp_path)
    assert page_keys(tmp_path) == live_keys
    data = [file for file in database_in(tmp_path).iterdir() if file.suffix in (".sst", ".log")]
    assert 10**6 < live_bytes < sum(file.stat().st_size for file in data) < 1.3 * live_bytes


def test_readers_see_only_commits_while_runs_write_and_compact(tmp_path):
    rows = visits(np.arange(20_000) % 4, 0)
    client, seen = ingest(PIPELINE, tmp_path, rows), set()
    writer = threading.Thread(target=lambda: [ingest(PIPELINE, tmp_path, rows) for _ in range(15)])
    writer.start()
    while writer.is_alive():
        seen.add(tuple(counts(client).values()))
    assert len(seen) > 1
    assert seen <= {(5000 * runs,) * 4 for runs in range(1, 17)}
    assert counts(client)[0] == 16 * 5000


def test_a_reader_writes_nothing_into_the_folder(tmp_path):
    client = ingest(PIPELINE, tmp_path, visits(np.arange(30) % 3))
    for path in tmp_path.rglob("*"):
        os.utime(path, (0, 0))
    assert counts(client) == {0: 10, 1: 10, 2: 10}
    assert {path.stat().st_mtime for path in tmp_path.rglob("*")} == {0}
