import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.input.records import Decoder, Encoder
from sketchwood.workers.input.records.epochs import EARLIEST, LATEST
from sketchwood.workers.input.records.registry import Registry
from sketchwood.workers.input.records.values import ARROW_TYPES
from tests.support.records import decode, record, stream_of
from tests.support.registry import mock_registry

FIELDS = {"user": "text", "a.b": "number", "n": "integer", "ok": "boolean", "id": "integer", "via": "number"}
PATHS = {"n": "a.c.n", "id": "$key.id", "via": "$headers.via"}
VALUES = {
    "text": st.text(min_size=1),
    "number": st.floats(allow_nan=False, allow_infinity=False),
    "integer": st.integers(-(2**63), 2**63 - 1),
    "boolean": st.booleans(),
}
ROW = st.fixed_dictionaries({field: st.none() | VALUES[kind] for field, kind in FIELDS.items()})


@pytest.fixture(scope="module")
def registry():
    with mock_registry() as server:
        yield Registry(server.url)


@pytest.mark.parametrize("format", ["json", "msgpack", "avro", "protobuf"])
@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(EARLIEST, LATEST), ROW), max_size=4),
    st.sampled_from([{}, {"time_unit": "s"}, {"time_format": "%d/%m/%Y", "time_zone": "Asia/Tokyo"}]),
)
def test_what_is_encoded_is_decoded_as_the_same_values(registry, format, rows, timing):
    stream = stream_of(FIELDS, format=format, paths=PATHS, time="at", **timing)
    schema = pa.schema({field: ARROW_TYPES[kind] for field, kind in FIELDS.items()})
    columns = pa.RecordBatch.from_pylist([row for _, row in rows], schema)
    batch = Batch(columns, np.array([time for time, _ in rows], np.int64), np.arange(len(rows)))
    encoded = enumerate(Encoder(stream, registry).encode(batch))
    records = [record(value, offset, key=key, headers=headers) for offset, (key, value, headers) in encoded]
    decoded = Decoder(stream, registry).decode(records)
    assert not decoded.rejected
    assert decoded.batch.columns.to_pylist() == columns.to_pylist()
    assert decoded.batch.times.tolist() == batch.times.tolist()


def test_the_key_is_the_text_of_the_chosen_field():
    stream = stream_of({"id": "integer"})
    batch = decode(stream, [{"id": 17850.0}, {}]).batch
    assert [key for key, _, _ in Encoder(stream, key="id").encode(batch)] == [b"17850", None]


def test_a_name_that_avro_forbids_is_explained(registry):
    with pytest.raises(SketchwoodError, match="unit_price"):
        Encoder(stream_of({"Unit Price": "number"}, format="avro"), registry)
