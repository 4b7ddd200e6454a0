from datetime import UTC, datetime

import msgspec
import pyarrow as pa
from hypothesis import example, given
from hypothesis import strategies as st

from sketchwood.workers.input.records.packed import column_of
from sketchwood.workers.input.records.raw import python_values
from sketchwood.workers.input.records.shape import Shape

EDGES = [sign * 2**bits + step for bits in (5, 7, 8, 15, 16, 31, 32) for sign in (1, -1) for step in (-1, 0)]
SINGLE = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**64 - 1),
    st.floats(allow_nan=False),
    st.text(),
    st.binary(),
    st.datetimes(timezones=st.just(UTC)),
)
VALUES = st.recursive(SINGLE, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=5)


def typed(values):
    return [(type(value), value) for value in values]


@given(st.lists(VALUES))
@example([*EDGES, 2**63 - 1, 2**63, -(2**63)])
@example([*("é" * size for size in (15, 16, 128, 40_000)), *(b"x" * size for size in (255, 256, 70_000)), 1])
@example([list(range(70_000)), dict.fromkeys(map(str, range(70_000))), list(range(16)), 1.5])
@example([*(msgspec.msgpack.Ext(1, b"x" * size) for size in (1, 2, 3, 4, 8, 16, 300, 70_000)), "end"])
@example([datetime(1, 1, 2, tzinfo=UTC), *range(70_000)])
def test_values_of_any_kinds_come_back_as_they_were(values):
    assert typed(python_values(column_of(values))) == typed(values)


def test_values_of_one_kind_are_one_array_with_nulls():
    assert column_of([1.5, None, 2.5]).equals(pa.array([1.5, None, 2.5]))
    assert column_of([None, True, False]).equals(pa.array([None, True, False]))


def test_what_msgpack_cannot_hold_does_not_disturb_its_neighbours():
    endless = []
    endless.append(endless)
    values = python_values(column_of([1, 10**30, "\ud800", endless, 10**5000, "last"]))
    assert values == [1, str(10**30), b"\xed\xa0\x80", ["..."], ["..."], "last"]


INNER = st.none() | st.fixed_dictionaries({}, optional={"c": VALUES})
OUTER = st.none() | st.fixed_dictionaries({}, optional={"b": INNER, "b.c": VALUES, "d": VALUES})


@given(st.lists(st.fixed_dictionaries({}, optional={"a": OUTER, "a.d": VALUES, "z": VALUES})))
def test_a_path_finds_a_key_of_that_name_or_else_the_nested_value(records):
    def at(record, path):
        head, _, rest = path.partition(".")
        value = (record or {}).get(path)
        return at((record or {}).get(head), rest) if value is None and rest else value

    paths = ["a.b.c", "z", "a.d", *(f"absent{number}" for number in range(16))]
    columns = Shape(paths).read_objects(records, {})
    for path in paths:
        assert typed(python_values(columns[path])) == typed(at(record, path) for record in records)
