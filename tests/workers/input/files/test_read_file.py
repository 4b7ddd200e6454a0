import csv
import gzip
import io
import json
import time
from datetime import datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sketchwood.schemas.batch import Batch
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.input.files import FileOptions, input_file, read_file
from tests.support.data import RETAIL_DATA, data_file
from tests.support.records import stream_of

STREAM = stream_of({"user_id": "text", "spent": "number"}, time="ts")
IN_SECONDS = stream_of(STREAM.fields, time="ts", time_unit="s")
CLEAN = "ts,user_id,spent\n2024-02-01 09:00,Zoë,1234.5\n2024-02-13 10:00,b,\n2024-02-14 11:00,c,-3\n"
TIMES = [1_706_778_000_000_000, 1_707_818_400_000_000, 1_707_908_400_000_000]
VALUES = {"user_id": ["Zoë", "b", "c"], "spent": [1234.5, None, -3]}
ROWS = [dict(row, spent=row["spent"] or None) for row in csv.DictReader(io.StringIO(CLEAN))]
LINES = "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in ROWS)


@pytest.fixture
def read(tmp_path):
    def read(content, stream=STREAM, name="data", start_row=0, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        read.warnings = []
        chunks = list(
            read_file(path, stream, FileOptions(**options), start_row=start_row, warn=read.warnings.append)
        )
        return chunks and Batch.join([c.batch for c in chunks]), [row for c in chunks for row in c.rejected]

    return read


def dated(pattern):
    text = CLEAN
    for row in ROWS:
        text = text.replace(row["ts"], datetime.fromisoformat(row["ts"]).strftime(pattern))
    return text


def parquet(table):
    sink = io.BytesIO()
    pq.write_table(table, sink)
    return sink.getvalue()


SEMICOLONS = CLEAN.replace(",", ";")
TABLE = pa.table(
    {"TS": pa.array(TIMES, pa.timestamp("us")).cast(pa.timestamp("ns")), **VALUES, "other": [[1]] * 3}
)
VARIANTS = {
    "clean": CLEAN,
    "no last line end": CLEAN.rstrip(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "separators at the ends": CLEAN.replace("\n", ",\n"),
    "decimal comma": SEMICOLONS.replace("1234.5", "1234,5"),
    "decimal comma and groups": SEMICOLONS.replace("1234.5", "1.234,50"),
    "groups": CLEAN.replace("1234.5", '"1,234.50"'),
    "brackets": CLEAN.replace("-3", "(3)"),
    "header case and spaces": CLEAN.replace("ts,user_id,spent", "TS, User ID ,Spent"),
    "title rows": f"sep=;\nSpent;;\nExported, by hand\n\n{SEMICOLONS}",
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "repeated header": CLEAN.replace("2024-02-14", "ts,user_id,spent\n2024-02-14"),
    "NA": CLEAN.replace("b,", "b,NA"),
    "day first": dated("%d/%m/%Y %H:%M"),
    "month first": dated("%m/%d/%Y %I:%M %p"),
    "month names": dated("%d-%b-%Y %H:%M"),
    "gzip in two members": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "lz4": pa.compress(LINES.encode(), "lz4", asbytes=True),
    "json lines": LINES,
    "json lines from windows": f"\n{LINES}\n".replace("\n", "\r\n").encode("utf-16"),
    "parquet": parquet(TABLE),
    "gzipped parquet": gzip.compress(parquet(TABLE)),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_gives_the_clean_result(read, variant):
    batch, rejected = read(VARIANTS[variant])
    assert (rejected, read.warnings) == ([], [])
    assert batch.columns.to_pydict() == VALUES
    assert (batch.times.tolist(), batch.offsets.tolist()) == (TIMES, [0, 1, 2])


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (CLEAN.encode("cp1252"), "line 2 is not UTF-8.*--encoding"),
        (CLEAN.replace("spent", "spend"), 'no column "spent". Did you mean "spend".*--absent spent'),
        (CLEAN.replace("spent", "spent,spent"), 'columns 3 and 4 are both "spent"'),
        ("ts,user_id,spent\n01/02/2024,a,1\n", 'line 2: ts "01/02/2024" is ambiguous.*day-first'),
        (dated("%d/%m/%y"), "is ambiguous.*day-first"),
        (dated("%Y%m%d"), 'ambiguous.*"%Y%m%d"'),
        ("ts,user_id,spent\n45323.375,a,1\n", 'ambiguous.*"excel"'),
        (SEMICOLONS.replace("1234.5", "1.234"), 'line 2: spent "1.234" is ambiguous.*--decimal'),
        (CLEAN.replace("1234.5", '"1,234"'), "is ambiguous.*--decimal"),
        (json.dumps(ROWS, indent=2), "not JSON Lines"),
        (b"PK\3\4", "workbook"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "(?i)data: .*truncated"),  # a test id must not vary
        (parquet(TABLE)[:-20], "data: .*Parquet"),
        ("ts,user_id,spent\n" + "x" * 20_000_000, "a line is longer"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_an_ambiguous_or_wrong_file_gets_a_message_that_names_the_cause(read, content, said):
    with pytest.raises(SketchwoodError, match=said):
        read(content)


def test_what_is_ambiguous_can_be_stated(read):
    assert read(CLEAN.encode("cp1252"), encoding="cp1252")[0].columns.to_pydict() == VALUES
    assert [row.line for row in read(CLEAN.encode("cp1252"), encoding="utf-8")[1]] == [2]
    assert read(CLEAN.replace(",", "^"), separator="^")[0].columns.to_pydict() == VALUES
    for mark, value in {",": 1234, ".": 1.234}.items():
        assert (
            read(SEMICOLONS.replace("1234.5", "1.234"), decimal=mark)[0].columns["spent"][0].as_py() == value
        )
    assert read(CLEAN.replace("spent", "x"), absent=("spent",))[0].columns["spent"].null_count == 3
    assert read.warnings == []


@pytest.mark.parametrize("block", [7, 1 << 20])
def test_a_bad_row_is_kept_with_its_line_and_costs_no_other_row(read, monkeypatch, block):
    monkeypatch.setattr(input_file, "_BLOCK", block)
    lines = [
        "ts,user_id,spent",
        '1,"two\nlines",1',
        "",
        "2,a,oops",
        "3,a",
        '4,a,"open',
        '5,"b",5',
        "6,a,6,7",
        "7,a,7",
    ]
    batch, rejected = read("\n".join(lines), IN_SECONDS)
    assert batch.offsets.tolist() == [0, 4, 6]
    assert batch.columns["user_id"].to_pylist() == ["two\nlines", "b", "a"]
    assert [row._replace(reason=row.reason.partition(". To keep")[0]) for row in rejected] == [
        (1, 5, 'field "spent": "oops" is not a number', "2,a,oops"),
        (2, 6, "the row has 2 cells, and the header has 3", "3,a"),
        (3, 7, "a quote is opened and not closed", '4,a,"open'),
        (5, 9, "the row has 4 cells, and the header has 3", "6,a,6,7"),
    ]


def test_a_bad_json_line_is_kept_with_its_line(read):
    batch, rejected = read(f"{LINES}\n{{broken\n{LINES}")
    assert len(batch) == 6
    assert [(row.row, row.line, row.text) for row in rejected] == [(3, 5, "{broken")]


def test_reading_may_start_at_a_row(read):
    batch, rejected = read(f'{{"ts"\n{LINES}', start_row=2)
    assert (batch.offsets.tolist(), rejected) == ([2, 3], [])


CELL = st.text('ab ,"\n', max_size=4)


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=6), st.sampled_from([4, 9, 1000]))
def test_what_the_csv_module_writes_is_read_back_wherever_blocks_end(read, monkeypatch, rows, block):
    monkeypatch.setattr(input_file, "_BLOCK", block)
    text = io.StringIO()
    csv.writer(text).writerows([("x", "y"), ("1", "2"), *rows])
    batch, rejected = read(text.getvalue(), stream_of({"x": "text", "y": "text"}))
    assert not rejected
    assert batch.columns.to_pylist()[1:] == [{"x": x or None, "y": y or None} for x, y in rows if x or y]


def test_a_field_in_no_record_and_a_suspect_na_are_warned_of(read):
    read(LINES.replace("spent", "spend").replace('"b"', '"NA"'))
    assert "missing = ['NA']" in read.warnings[0]
    assert 'no record has a value for "spent"' in read.warnings[1]


def test_parquet_structs_decimals_and_categories_are_read(read):
    table = pa.table(
        {
            "user": [{"id": 7}, None],
            "sum": [Decimal("1.25"), None],
            "site": pa.array(["a", "b"]).dictionary_encode(),
        }
    )
    stream = stream_of(
        {"id": "text", "sum": "number", "site": "number"}, paths={"id": "user.id"}, missing=("a",)
    )
    batch, rejected = read(parquet(table), stream)
    assert batch.columns.to_pylist() == [{"id": "7", "sum": 1.25, "site": None}]
    assert (rejected[0].line, json.loads(rejected[0].text)["site"]) == (2, "b")


def test_without_a_time_field_rows_get_the_time_of_reading(read):
    before = time.time()
    assert before - 1 < read(CLEAN, stream_of(STREAM.fields))[0].times[0] / 1e6 <= time.time()


@pytest.mark.parametrize("data", RETAIL_DATA)
def test_the_retail_file_is_read_as_duckdb_reads_it(tmp_path, data):
    path = data_file(data, tmp_path)
    fields = {"Description": "text", "UnitPrice": "number", "CustomerID": "integer"}
    chunks = list(read_file(path, stream_of(fields, time="InvoiceDate")))
    batch = Batch.join([chunk.batch for chunk in chunks])
    sql = "SELECT Description, UnitPrice, CustomerID::BIGINT, epoch_us(InvoiceDate) FROM read_csv(?)"
    expected = duckdb.sql(sql, params=[str(path)]).to_arrow_table().columns
    for ours, theirs in zip([*batch.columns.columns, pa.array(batch.times)], expected, strict=True):
        assert ours.equals(theirs.combine_chunks())
    assert chunks[0].bytes_read < chunks[-1].bytes_read == path.stat().st_size


def test_one_stray_comma_does_not_turn_decimal_points_into_groups(read):
    batch, rejected = read('ts,user_id,spent\n1,a,1.234\n2,a,"1,5"\n3,a,12.345\n', IN_SECONDS)
    assert (batch.columns["spent"].to_pylist(), len(rejected)) == ([1.234, 12.345], 1)


def test_an_irregular_file_may_be_as_wide_as_a_spreadsheet(read):
    header, row = ",".join(f"c{n}" for n in range(16_384)), ",".join(["1"] * 16_384)
    batch, rejected = read(f'{header}\n{row}\n\n{row},,""\n1,2\n', stream_of({"c9": "integer"}))
    assert (batch.columns["c9"].to_pylist(), [row.line for row in rejected]) == ([1, 1], [5])
