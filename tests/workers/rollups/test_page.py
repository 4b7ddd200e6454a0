import lzma
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from sketchwood.algorithms.core.columns import Runs
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.rollups import PageType
from sketchwood.workers.rollups.summaries import SUMMARIES
from tests.workers.rollups.recount import CHECKS, EVERYTHING, FIRST_SUMMARIES, HEAD, check_cell, rows

SMALL_SKETCHES = """
distinct_error = "20%"
quantile_error = "5%"
frequent_error = "5%"
sample_size = 5
sequence_capacity = 10
"""


def definition(rollup):
    return parse_pipeline(HEAD + rollup).definitions[0]


def recount(batch, by, every):
    cells = defaultdict(list)
    for time, row in zip(batch.times.tolist(), batch.columns.to_pylist(), strict=True):
        cells[time // every * every, *(row[field] for field in by)].append(row | {"time": time})
    return cells


def keys_of(page):
    return list(zip(page.starts.tolist(), *(group.to_pylist() for group in page.groups), strict=True))


def check(kind, page, expected, exact=True):
    """Every key is there, and some of them hold what their rows do."""
    indices = defaultdict(list)
    for index, key in enumerate(keys_of(page)):
        indices[key].append(index)
    assert {key: page.rows[at].sum() for key, at in indices.items()} == {
        k: len(v) for k, v in expected.items()
    }
    by_size = sorted(expected, key=lambda key: -len(expected[key]))
    for key in by_size[:2] + by_size[2 :: len(by_size) // 6 + 1]:
        check_cell(kind, page, np.array(indices[key]), expected[key], exact)


@pytest.mark.parametrize(("count", "groups"), [(1, 1), (9, 3), (600, 2), (900, 300), (2500, 2500)])
@pytest.mark.parametrize("settings", ["", SMALL_SKETCHES], ids=["exact", "estimating"])
def test_every_summary_agrees_with_a_recount_at_every_step(count, groups, settings):
    kind = PageType(definition('by = ["group"]\nevery = "1s"' + EVERYTHING + settings))
    assert {type(summary) for summary in kind.summaries} == set(SUMMARIES)
    assert set(CHECKS) == {summary.__name__ for summary in SUMMARIES}
    batch, exact = rows(count, groups), not settings
    expected = recount(batch, ["group"], 10**6)
    built = kind.build(batch)
    assert keys_of(built) == list(expected)
    check(kind, built, expected, exact)

    parts = [kind.build(batch.take(np.arange(part, count, 3))) for part in range(3)]
    together = kind.concat([kind.from_bytes(kind.encode(part)) for part in parts])
    check(kind, together, expected, exact)
    merged = kind.merge(together, None)
    order = list(zip(merged.starts.tolist(), merged.hashes.tolist(), strict=True))
    assert order == sorted(set(order))
    assert [merged.position_of(*key) for key in order] == list(range(len(order)))
    check(kind, merged, expected, exact)

    data = kind.encode(merged)
    middle = kind.decode(lambda first, end: data[first:end], None, 0, 2 * 10**6)
    check(kind, middle, {key: cell for key, cell in expected.items() if 0 <= key[0] < 2 * 10**6}, exact)

    whole = kind.merge(merged.starting_at(0 * merged.starts), None)
    by_group = defaultdict(list)
    for (_, group), cell in expected.items():
        by_group[0, group] += cell
    check(kind, whole, by_group, exact)

    everything = [row for cell in expected.values() for row in cell]
    check_cell(kind, together, np.arange(len(together)), everything, exact)


def test_runs_may_be_empty():
    kind, batch = PageType(definition('by = ["group"]' + EVERYTHING)), rows(50, 4)
    page, everything = kind.build(batch), [row for cell in recount(batch, [], 1).values() for row in cell]
    for order in (np.arange(len(page)), np.arange(0)):
        runs = Runs(np.array([0, 0, len(order), len(order)]))
        merged = page.take(np.zeros(3, np.int64))
        merged.columns = {
            at: s.merge_runs(page.columns[at], order, runs) for at, s in enumerate(kind.summaries)
        }
        check_cell(kind, merged, np.array([0, 2]), [])
        check_cell(kind, merged, np.arange(3), everything if len(order) else [])
    check_cell(kind, kind.from_bytes(kind.encode(kind.concat([]))), np.arange(0), [])


def test_a_page_of_megabytes_merges_block_by_block():
    kind, batch = (
        PageType(definition('by = ["n"]\ndistinct = ["x"]')),
        rows(1, 1).take(np.zeros(160_000, int)),
    )
    columns = {"n": np.arange(len(batch)) % 40_000, "x": np.arange(len(batch)) % 120_000 / 1}
    page = kind.build(type(batch)(pa.record_batch(columns), batch.times, batch.offsets))
    merged = kind.merge(kind.concat([page, page]), None)
    hashes = merged.columns[2].data.view(np.uint64).reshape(40_000, 4)
    expected = page.columns[2].data.view(np.uint64).reshape(40_000, 4)
    assert np.array_equal(hashes, expected[merged.groups[0].to_numpy()])


@pytest.mark.parametrize("count", [5, 400])
@pytest.mark.parametrize("by", [["key"], ["x"], ["n"], ["flag"], ["flag", "key", "x"], []], ids=str)
def test_groups_of_every_type_are_stored_with_their_missing_values(by, count):
    kind, batch = PageType(definition(f'by = {by}\nevery = "1s"')), rows(count, 1)
    page = kind.build(batch).of_origin(-7).slice(1, 10**6)
    restored = kind.from_bytes(kind.encode(page))
    assert keys_of(restored) == list(recount(batch, by, 10**6))[1:]
    assert restored.hashes.tolist() == page.hashes.tolist()
    assert restored.origins.tolist() == [-7] * len(page)


def test_groups_past_the_limit_share_a_cell_in_each_bucket():
    kind, batch = PageType(definition('by = ["group"]\nevery = "1s"')), rows(500, 40)
    cells = recount(batch, ["group"], 10**6)
    expected, seen = Counter(), Counter()
    for (start, group), cell in cells.items():
        seen[start] += 1
        expected[(start, group, False) if seen[start] <= 5 else (start, None, True)] += len(cell)
    merged = kind.merge(kind.build(batch), 5)
    for page in (merged, kind.merge(merged, 5)):
        keys = [(*key, shared) for key, shared in zip(keys_of(page), page.hashes == 0, strict=True)]
        assert dict(zip(keys, page.rows.tolist(), strict=True)) == expected


def test_decoding_reads_little_more_than_what_is_asked_for():
    kind = PageType(definition('by = ["group"]\nevery = "1s"' + EVERYTHING))
    data, lengths = kind.encode(kind.merge(kind.build(rows(4000, 20)), None)), []

    def bytes_read(*wanted):
        lengths.clear()
        kind.decode(lambda first, end: lengths.append(end - first) or data[first:end], *wanted)
        return sum(lengths)

    assert bytes_read() == len(data)
    assert bytes_read([0]) < len(data) / 50
    assert bytes_read(None, 0, 10**6) < len(data) / 3


def test_cells_that_the_first_release_stored_hold_their_rows():
    """The file has some rows, and the cells that the release made of them."""
    stored = msgspec.msgpack.decode(
        lzma.decompress(Path(__file__).with_name("format-1-cells.xz").read_bytes())
    )
    kind = PageType(definition('by = ["group"]\nevery = "1s"' + FIRST_SUMMARIES + SMALL_SKETCHES))
    batch = rows(1, 1)
    batch = type(batch)(
        pa.RecordBatch.from_pylist(stored["rows"], batch.columns.schema), *[np.array(stored["times"])] * 2
    )
    old, expected = kind.from_format_1(stored["cells"]), recount(batch, ["group"], 10**6)
    check(kind, old, expected, exact=False)
    twice = kind.merge(kind.concat([kind.from_bytes(kind.encode(old)), kind.build(batch)]), None)
    assert len(twice) == len(expected)
    check(kind, twice, {key: cell * 2 for key, cell in expected.items()}, exact=False)
    start, _, data = stored["cells"][0]
    odd = kind.from_format_1([(start, (), data), (start, (None,), data), (0, ("a",), b"\x93\x01\x00\x90")])
    assert (odd.hashes == 0).tolist() == [True, False]


def test_reading_distinct_counts_and_quantiles_needs_no_numba(tmp_path):
    rollup = 'by = ["group"]\ndistinct = ["key"]\nquantiles = ["x"]'
    kind = PageType(definition(rollup))
    (tmp_path / "page").write_bytes(kind.encode(kind.build(rows(900, 200))))
    program = f"""
import sys, numpy
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.rollups import PageType
kind = PageType(parse_pipeline({HEAD + rollup!r}).definitions[0])
page = kind.from_bytes(open({str(tmp_path / "page")!r}, "rb").read())
for position, summary in enumerate(kind.summaries):
    summary.read(page.columns[position], numpy.arange(len(page)))
sys.exit("numba" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_damaged_or_newer_bytes_are_refused():
    kind = PageType(definition('by = ["key"]\ndistinct = ["x"]'))
    data = kind.encode(kind.build(rows(300, 1)))
    for length in range(0, len(data), 7):
        with pytest.raises(SketchwoodError, match="damaged"):
            kind.from_bytes(data[:length])
    with pytest.raises(SketchwoodError, match="Upgrade"):
        kind.from_bytes(b"\x03" + data[1:])
    with pytest.raises(SketchwoodError, match="damaged"):
        kind.from_format_1([(0, ("a",), b"\x93")])


def test_writing_out_a_default_keeps_the_stored_state():
    written = 'distinct_error = "3%"\nquantile_error = 0.003\nsequence_capacity = 1000\nper = {}\nhll = []'
    assert definition(written).id == definition("").id != definition('distinct_error = "1%"').id


@pytest.mark.parametrize(
    "line", ["distinct_error = 1", 'distinct_error = "0.01%"', 'per = { key = ["key"] }']
)
def test_a_bad_setting_is_named(line):
    with pytest.raises(SketchwoodError, match=line.split()[0]):
        definition(line)
