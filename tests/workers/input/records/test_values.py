from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sketchwood.workers.input.records.columns import read_column
from sketchwood.workers.input.records.values import ARROW_TYPES, RULES
from tests.support.records import decode, fates, stream_of

NAN = float("nan")


def read(kind, values, **options):
    return decode(stream_of({"x": kind}, **options), [{"x": value} for value in values])


@pytest.mark.parametrize(
    ("kind", "spellings", "value"),
    [
        ("integer", [17850, 17850.0, "17850", "17850.0", " 17850 ", "1.785e4", "+17850"], 17850),
        ("integer", [2**63 - 1, str(2**63 - 1), f" {2**63 - 1}.0"], 2**63 - 1),
        ("integer", [-(2**63), str(-(2**63))], -(2**63)),
        ("number", [16_777_217, 16_777_217.0, "16777217"], 16_777_217.0),
        ("number", [2**70, str(2**70)], 2.0**70),
        ("text", [1, 1.0, "1"], "1"),
        ("text", [2**70 + 1, str(2**70 + 1)], "1180591620717411303425"),
        ("text", [True, "true"], "true"),
        ("text", ["NA"], "NA"),
        ("boolean", [True, 1, 1.0, "TRUE", "yes", "1"], True),
        ("boolean", [False, 0, "False", "n", "0"], False),
        *[(kind, [None, "", NAN], None) for kind in RULES],
        *[(kind, ["NA", "n/a", "NaN", "NULL", " "], None) for kind in ("number", "integer", "boolean")],
    ],
)
def test_the_declared_type_decides_a_values_identity(kind, spellings, value):
    for values in [spellings, *([spelling] for spelling in spellings)]:
        column = read(kind, values).batch.columns["x"]
        assert column.type == ARROW_TYPES[kind]
        assert column.to_pylist() == [value] * len(values)


def test_minus_zero_is_zero():
    assert str(read("number", [-0.0, "-0"]).batch.columns["x"].to_pylist()) == "[0.0, 0.0]"


@pytest.mark.parametrize(
    ("kind", "value", "said"),
    [
        ("number", "12 EUR", '"12 EUR" is not a number'),
        ("number", True, "true is not a number"),
        ("number", "inf", "is not a number"),
        ("number", float("inf"), "is not a number"),
        ("number", 10**400, "is not a number"),
        ("number", [1], "[1] is not a number"),
        ("integer", 2.5, "2.5 is not an integer"),
        ("integer", "0x10", "is not an integer"),
        ("integer", 2**63, "Declare long ids as text"),
        ("integer", 2.0**60, "Declare long ids as text"),
        ("text", {"a": 1}, "is not text"),
        ("text", "é" * 40_000, "at most 64 KiB"),
        ("boolean", "\x1b[31m", '"\\u001b[31m" is not true or false'),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_value_that_does_not_fit_rejects_its_record_alone(kind, value, said):
    decoded = read(kind, [1, value, 1])
    assert decoded.batch.offsets.tolist() == [0, 2]
    [(position, reason)] = decoded.rejected
    assert position == 1
    assert reason.startswith('field "x": ')
    assert said in reason
    assert len(reason) < 200


def test_a_stream_may_name_its_own_words_for_missing():
    missing = ("NA", "-999")
    assert read("text", ["NA", "na"], missing=missing).batch.columns["x"].to_pylist() == [None, "na"]
    assert read("number", [-999, "-999.0", 9], missing=missing).batch.columns["x"].to_pylist() == [
        None,
        None,
        9,
    ]


def test_decimals_and_bytes_are_read_by_their_text():
    raw = [Decimal("12.50"), b"3", Decimal("1E+2"), b"\xff"]
    values, unfit = read_column(raw, RULES["number"])
    assert (values.to_pylist(), unfit) == ([12.5, 3, 100, None], {3: b"\xff"})
    assert read_column(pa.array([2**64 - 1], pa.uint64()), RULES["text"]).values[0].as_py() == str(2**64 - 1)


ANY_VALUE = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**65), 2**65),
    st.sampled_from([2**53 + 1, 1.5, "nan(1)", "0x1p3", "1e999", "1_0", "٣", "1.", ".5", "+.5e1", "1d3"]),
    st.floats(),
    st.text("0123456789.-+eEx naN", max_size=6),
    st.integers(2**52, 2**64).map(str),
    st.lists(st.integers(), max_size=1),
)


@settings(max_examples=200)
@given(
    st.sampled_from(list(RULES)), st.lists(ANY_VALUE, max_size=8), st.lists(ANY_VALUE, min_size=1, max_size=2)
)
def test_a_records_fate_does_not_depend_on_its_neighbours(kind, few, many):
    values = few + many * 6
    alone = [fates(read(kind, [value]))[0] for value in few + many]
    assert fates(read(kind, values)) == dict(enumerate(alone[: len(few)] + alone[len(few) :] * 6))


@given(st.sampled_from(list(RULES)), st.lists(st.tuples(*[st.integers(0, 99) | ANY_VALUE] * 3), max_size=12))
def test_fields_of_one_type_keep_their_own_stray_values(kind, rows):
    stream = stream_of(dict.fromkeys("xyz", kind))
    records = [dict(zip("xyz", row, strict=True)) for row in rows]
    alone = [fates(decode(stream, [record]))[0] for record in records]
    assert fates(decode(stream, records)) == dict(enumerate(alone))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_numbers_in_text_are_read_as_python_reads_them(numbers):
    assert read("number", [*map(repr, numbers), "bad"]).batch.columns["x"].to_pylist() == numbers


def test_a_narrow_float_keeps_its_whole_value_and_its_lack_of_one():
    floats = pa.array([123_456_792.0, NAN, float("inf")], pa.float32())
    values, unfit = read_column(floats, RULES["integer"])
    assert (values.to_pylist(), list(unfit)) == ([123_456_792, None, None], [2])
    assert list(read_column(floats, RULES["number"]).unfit) == [2]
