import msgspec
import numpy as np
import pyarrow as pa
import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.rollups import CellType
from sketchwood.workers.rollups.cell import SUMMARIES
from tests.support.engine import batch_of

HEAD = (
    'name = "p"\n[streams.t]\nfields = { key = "text", x = "number", n = "integer" }\n[[streams.t.rollups]]\n'
)
EVERYTHING = """
distinct = ["key"]
hll = ["key", "x"]
quantiles = ["x"]
turnstile = { key = ["n"] }
per = { key = ["x"] }
sample = ["key"]
sequence = ["n"]
"""
READINGS = {
    "Theta": lambda sketch: sketch.estimate(),
    "Hll": lambda sketch: sketch.estimate().value,
    "PerKey": lambda sketch: sketch.sum(),
    "Quantiles": lambda ranks: ranks.quantile(0.5),
    **dict.fromkeys(
        ("Frequent", "Gains", "Losses", "Net"), lambda sums: [sums.estimate(k) for k in ("a", None)]
    ),
    "Sample": lambda sketch: sketch.rows(),
    "Numbering": lambda sketch: sketch.faults(),
    "Times": tuple,
}


def definition(rollup):
    return parse_pipeline(HEAD + rollup).definitions[0]


def rows(count):
    rng = np.random.default_rng(count)
    columns = {"key": rng.choice(list("abcdef"), count), "x": rng.integers(9, size=count) / 2}
    columns["n"] = rng.integers(-9, 9, count)
    holed = {name: pa.array(values, mask=rng.random(count) < 0.4) for name, values in columns.items()}
    return batch_of(pa.record_batch(holed), np.arange(count))


def read(kind, data):
    cell = kind.load(data)
    pairs = zip(kind.summaries, cell.parts, strict=True)
    return cell.rows, [
        READINGS.get(type(s).__name__, lambda plain: plain)(s.read([part])) for s, part in pairs
    ]


def alone(kind, batch):
    kind.update([cell := kind.empty()], batch, np.zeros(len(batch), np.int64))
    return cell.to_bytes()


@pytest.mark.parametrize("cells", [1, 7, 150])
def test_a_cell_is_the_same_with_others_alone_restored_or_merged(cells):
    kind, batch = CellType(definition(EVERYTHING)), rows(300)
    assert {type(summary) for summary in kind.summaries} == set(SUMMARIES)
    cell_of_row, halves = np.arange(300) * 11 % cells, np.split(np.arange(300), 2)
    together = [kind.empty() for _ in range(cells)]
    for half in halves:
        together = [kind.load(cell.to_bytes()) for cell in together]
        kind.update(together, batch.take(half), cell_of_row[half])
    for index, cell in enumerate(together):
        own = np.flatnonzero(cell_of_row == index)
        merged = kind.merge([alone(kind, batch.take(part)) for part in np.array_split(own, 2)])
        assert read(kind, cell.to_bytes()) == read(kind, merged) == read(kind, alone(kind, batch.take(own)))


def test_more_cells_than_a_short_integer_counts_get_their_own_rows():
    kind, cell_of_row = CellType(definition("")), np.random.default_rng(0).permutation(70_000)
    cells = [kind.empty() for _ in cell_of_row]
    kind.update(cells, rows(70_000), cell_of_row)
    assert [cell.parts[0][0] for cell in cells] == np.argsort(cell_of_row).tolist()


@pytest.mark.parametrize(
    ("data", "message"), [(b"\x93", "damaged"), (msgspec.msgpack.encode([2, 0, []]), "Upgrade")]
)
def test_damaged_or_newer_bytes_are_refused(data, message):
    with pytest.raises(SketchwoodError, match=message):
        CellType(definition("")).load(data)


def test_writing_out_a_default_keeps_the_stored_state():
    written = 'distinct_error = "3%"\nquantile_error = 0.003\nsequence_capacity = 1000\nper = {}\nhll = []'
    assert definition(written).id == definition("").id != definition('distinct_error = "1%"').id


@pytest.mark.parametrize(
    "line", ["distinct_error = 1", 'distinct_error = "0.01%"', 'per = { key = ["key"] }']
)
def test_a_bad_setting_is_named(line):
    with pytest.raises(SketchwoodError, match=line.split()[0]):
        definition(line)
