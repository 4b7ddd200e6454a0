import asyncio

import msgspec
import numpy as np
import pytest

from sketchwood.schemas.duration import SECOND
from sketchwood.workers.state import keys
from sketchwood.workers.state.store import MANIFEST_FORMAT
from tests.support.calm import CalmRun

MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
IN_2011, TODAY, IN_2099 = (np.datetime64(day, "us").astype(int).item() for day in ("2011", "2027", "2099"))
MINUTES = 'every = "1m"'


def stream(run, start, strays=lambda minute: (), minutes=range(45)):
    """The bytes that the aggregator writes for 200 rows a minute, in two checkpoints."""
    before = run.merge.bytes_written
    for minute in minutes:
        run.now += MINUTE
        run.send([start + minute * MINUTE] * 100 + list(strays(minute)))
        run.send([start + minute * MINUTE] * 100)
    return run.merge.bytes_written - before


@pytest.mark.parametrize(
    "strays",
    [
        lambda minute: [IN_2099] * (minute == 0),
        lambda minute: [IN_2099 + minute * DAY],
        lambda minute: [TODAY + 2 * HOUR + minute * MINUTE],
    ],
    ids=["one", "a trickle", "a wrong zone"],
)
@pytest.mark.parametrize("start", [TODAY, IN_2011], ids=["live", "backfill"])
def test_times_in_the_future_count_and_cost_only_their_own_cells(start, strays):
    clean, run = CalmRun(MINUTES, TODAY), CalmRun(MINUTES, TODAY)
    assert stream(run, start, strays) < 1.1 * stream(clean, start)
    assert sum(run.cell_sizes()) == run.rows
    assert len(run.cell_sizes()) == len(clean.cell_sizes()) + run.rows - clean.rows


def test_a_long_range_reads_few_cells_with_late_rows_and_once_the_clock_reaches_rows_that_were_ahead():
    run = CalmRun(MINUTES, TODAY)
    run.send([IN_2099, *range(TODAY - 2 * DAY, TODAY + DAY + 1, MINUTE)])
    run.send([IN_2011, TODAY - DAY])
    assert sum(run.cell_sizes()) == run.rows
    run.now += DAY
    run.send()
    assert sorted(run.cell_sizes()) == [1, 1, 1, 1440, 1440, 1441]


def as_format_1(run, now):
    """Format 1 closed every span before the latest bucket, as a clock beyond that bucket still does."""
    store, run.now = run.aggregator.store, now
    _, _, state = msgspec.msgpack.decode(store.manifest.state)
    state = {name: value for name, value in state.items() if name not in ("clock", "reached", "lateness")}
    for heard in state["heard"].values():
        heard["latest"]["sent_at"] = now
    old = msgspec.structs.replace(
        store.manifest, state=msgspec.msgpack.encode(["aggregator state", 1, state])
    )
    (key,) = store.find(keys.MANIFEST_CELL).chunks
    run.merge.put(0, key, MANIFEST_FORMAT.encode(old))


@pytest.mark.parametrize("crashed", [False, True])
def test_state_in_which_a_future_time_has_closed_every_span_heals(crashed):
    clean, run = CalmRun(MINUTES, TODAY), CalmRun(MINUTES, IN_2099)
    stream(clean, TODAY, minutes=range(15))
    stream(run, TODAY, lambda minute: [IN_2099], minutes=range(15))
    run.now = clean.now
    if crashed:  # with coarse cells written, and no manifest for them
        run.count([TODAY + 14 * MINUTE])
        asyncio.run(run.aggregator.write_changes(run.now, False))
    as_format_1(run, clean.now)
    run.restart(MINUTES)
    assert sum(run.cell_sizes()) == run.rows - crashed

    run.send([TODAY + 14 * MINUTE])
    run.restart(MINUTES)
    assert stream(run, TODAY, minutes=range(15, 65)) < 1.1 * stream(clean, TODAY, minutes=range(15, 65))
    run.restart(MINUTES)
    assert sum(run.cell_sizes()) == run.rows
    assert len(run.cell_sizes()) == len(clean.cell_sizes()) + 1
    assert run.coverage.warnings == []
