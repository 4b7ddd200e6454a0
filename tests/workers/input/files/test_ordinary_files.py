"""Amounts of money, and columns in the names of folders."""

import duckdb
import pyarrow as pa
import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.input.file_options import FileOptions
from sketchwood.workers.input.files import read_file
from tests.support.records import decode, stream_of


def rows_in(path, fields, **options):
    chunks = list(read_file(path, stream_of(fields), FileOptions(**options)))
    assert [row for chunk in chunks for row in chunk.rejected] == []
    return [row for chunk in chunks for row in chunk.batch.columns.to_pylist()]


def amounts_in(folder, cells):
    (folder / "a.csv").write_text("\n".join(["n;amount", *(f"1;{cell}" for cell in cells)]), "utf-8")
    return [row["amount"] for row in rows_in(folder / "a.csv", {"amount": "number"})]


@pytest.mark.parametrize(
    "cells",
    [
        ["$2,500.25", "($7.50)", "-$3", ""],
        [" $ 2,500.25 ", " $ (7.50)", "$-3.00", " $ -   "],
        ["2.500,25 €", "-7,50\u00a0€", "3,00- €", "NA"],
        ["€2.500,25", "(7,50 €)", "-3", ""],
        ["CHF 2'500.25", "CHF -7.50", "−3 CHF", ""],
        ["R$ 2.500,25", "-R$ 7,50", "R$ -3", ""],
        ["2 500,25 kr", "-7,5 kr", "-3kr", ""],
    ],
)
def test_amounts_with_one_currency_sign_are_numbers(tmp_path, cells):
    assert amounts_in(tmp_path, cells) == [2500.25, -7.5, -3, None]


@pytest.mark.parametrize(("one", "other"), [("$", "€"), ("$", "A$"), ("EUR", "GBP")])
def test_two_currencies_in_a_column_are_refused_by_name(tmp_path, one, other):
    with pytest.raises(SketchwoodError) as refusal:
        amounts_in(tmp_path, [f"{one}1.50", "2", f"{other}2.50"])
    assert f"line 4: amount has amounts in {one} and in {other}," in str(refusal.value)


@pytest.mark.parametrize("form", ["parquet", "csv", "json"])
def test_folders_give_the_columns_that_duckdb_wrote_into_them(tmp_path, form):
    rows = [
        {"shop": "north & west/2", "year": 2024, "qty": 1},
        {"shop": "São=Paulo", "year": 2025, "qty": 2},
        {"shop": None, "year": 2025, "qty": 3},
    ]
    with duckdb.connect() as database:
        database.register("sales", pa.Table.from_pylist(rows))
        database.execute(f"COPY sales TO '{tmp_path}/d' (FORMAT parquet, PARTITION_BY (shop, year))")
        for path in list(tmp_path.rglob("*.parquet")):
            database.execute(f"COPY (SELECT qty FROM '{path}') TO '{path.parent}/part.{form}'")
    fields = {"shop": "text", "year": "integer", "qty": "integer"}
    read = [row for path in tmp_path.rglob(f"part.{form}") for row in rows_in(path, fields)]
    assert sorted(read, key=lambda row: row["qty"]) == rows


def test_a_files_own_value_comes_before_its_folders(tmp_path):
    (folder := tmp_path / "Shop=north").mkdir()
    (folder / "a.csv").write_text("shop,qty\nsouth,1\n,2\n")
    (folder / "a.jsonl").write_text('{"shop": "south"}\n{}\n')
    (folder / "b.csv").write_text("qty\n1\n")
    shop = {"shop": "text"}
    assert rows_in(folder / "a.csv", shop) == [{"shop": "south"}, {"shop": None}]
    assert rows_in(folder / "a.jsonl", shop) == [{"shop": "south"}, {"shop": "north"}]
    assert rows_in(folder / "b.csv", shop, absent=("shop",)) == [{"shop": None}]


def test_digits_at_full_width_are_numbers_and_other_lookalikes_are_not(tmp_path):
    assert amounts_in(tmp_path, ["１２．５", "－３", "7"]) == [12.5, -3, 7]
    assert "is not a number" in decode(stream_of({"n": "number"}), [{"n": "2²"}]).rejected[0].reason


@pytest.mark.parametrize(("last", "counted"), [("Total,6.5", 2), (",Grand total,6.5", 2), ("Total,9", 3)])
def test_a_last_row_that_totals_the_others_is_rejected(tmp_path, last, counted):
    lead = "," * last.startswith(",")
    (tmp_path / "a.csv").write_text(f"{lead}firm,amount\n{lead}Esso,2.5\n{lead}Aral,4\n{last}\n")
    (chunk,) = read_file(tmp_path / "a.csv", stream_of({"amount": "number"}))
    assert (len(chunk.batch), len(chunk.rejected)) == (counted, 3 - counted)


@pytest.mark.parametrize(
    ("other", "is_named"), [(" Le Mans", True), ("Le\u00a0Mans", True), ("Le Havre ", False)]
)
def test_text_keeps_its_spaces_and_values_that_only_they_set_apart_are_named(tmp_path, other, is_named):
    (tmp_path / "a.csv").write_text(f"city,n\nLe Mans,1\n{other},2\n", "utf-8")
    warnings = []
    (chunk,) = read_file(tmp_path / "a.csv", stream_of({"city": "text"}), warn=warnings.append)
    assert chunk.batch.columns["city"].to_pylist() == ["Le Mans", other]
    assert [repr(other) in warning for warning in warnings] == [True] * is_named
