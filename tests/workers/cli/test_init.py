import json
import tomllib

import duckdb
import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.client import Client
from tests.support.commands import invoke
from tests.support.data import RETAIL_DATA, data_file


@pytest.fixture
def draft(tmp_path):
    """The drafted stream, once `check` has found that it reads every row of the file."""

    def draft(text, *options, name="my data.csv"):
        (tmp_path / name).write_text(text)
        printed = invoke("init", tmp_path / name, *options).stdout
        (tmp_path / "p.toml").write_text(printed)
        invoke("check", tmp_path / "p.toml", tmp_path / name)
        return parse_pipeline(printed).streams["my_data"]

    return draft


@pytest.mark.parametrize(
    "data", [*RETAIL_DATA, "generated_electricity", "electricity", "covertype", "airlines"]
)
def test_init_run_and_query_need_no_edit_between_them(tmp_path, data):
    path, pipeline = data_file(data, tmp_path), tmp_path / "p.toml"
    pipeline.write_text(invoke("init", path).stdout)
    invoke("run", pipeline, f"{data}={path}", "--state", tmp_path / "state")
    rollup = parse_pipeline(pipeline.read_text()).streams[data].rollups[0]
    sql = f"SELECT {rollup.by[0]}, count(*), max({rollup.quantiles[0]}) FROM {{}} GROUP BY 1 ORDER BY 1"
    answer = Client(pipeline, state=tmp_path / "state").query(sql.format(data))
    assert list(map(tuple, answer.rows)) == duckdb.sql(sql.format(f"'{path}'")).fetchall()


def test_types_are_those_that_lose_nothing(draft):
    stream = draft(
        "Report\n\nWhen;Unit Price;zip;big;paid;n;ip;blank\n"
        "13.01.2024 10:00;2,5;01234;18446744073709551616;true;1;10.100.200.250;\n"
        "14.01.2024 11:00;3;99999;1;FALSE;NA;10.0.0.1;\n"
    )
    assert stream.time == "When"
    types = {
        "Unit_Price": "number",
        "zip": "text",
        "big": "text",
        "paid": "boolean",
        "n": "integer",
        "ip": "text",
    }
    assert stream.fields == types


def test_nested_json_gets_plain_names_and_an_epoch_is_found(draft):
    events = [
        {"size": 1_700_000_000, "meta": {"createdAt": 1_700_000_000_000 + n}, "user": {"id": n}, "tags": []}
        for n in range(5)
    ]
    stream = draft("\n".join(map(json.dumps, events)), name="my data.jsonl")
    assert stream.inputs == {"size": "size", "user_id": "user.id", "meta_createdAt": "meta.createdAt"}
    assert (stream.time, stream.rollups[0].distinct) == ("meta_createdAt", ("user_id",))


def test_names_and_values_cannot_break_out_of_the_file(draft):
    stream = draft('"a""\n[x]",größe,A_x,\x1b[1m\n"\n[y]",1,2,3\n', "--separator", ",")
    assert list(stream.fields) == ["a_x", "größe", "A_x_", "_1m"]


def test_open_dates_need_their_order(draft):
    text = "day,n\n01/02/2024,1\n"
    with pytest.raises(SketchwoodError, match="--time-format day-first"):
        draft(text)
    assert draft(text, "--time-format", "day-first").time_format == "day-first"
    assert draft(text.replace("02", "22")).time_format == "month-first"


def test_a_label_adds_a_model_without_ids_among_its_features(tmp_path):
    rows = "".join(f"{n},{n / 7},s{n % 3},{n % 2}\n" for n in range(200))
    (tmp_path / "a.csv").write_text(f"user_id,spent,site,bought\n{rows}")
    model = tomllib.loads(invoke("init", tmp_path / "a.csv", "--label", "bought").stdout)["models"]["bought"]
    assert (model["label"], model["features"]) == ("bought", ["spent", "site"])
    for label, said in {"spent": "200 different values", "bougt": 'Did you mean "bought"'}.items():
        with pytest.raises(SketchwoodError, match=said):
            invoke("init", tmp_path / "a.csv", "--label", label)


@pytest.mark.parametrize("label", ["größe", "購入"])
def test_a_label_in_any_script_gives_a_valid_model(tmp_path, label):
    (tmp_path / "a.csv").write_text(f"spent,{label}\n1.5,yes\n2.5,no\n", encoding="utf-8")
    (model,) = parse_pipeline(invoke("init", tmp_path / "a.csv", "--label", label).stdout).models.values()
    assert model.label == label


@pytest.mark.parametrize(("text", "said"), [("", "no rows"), ("1,2.5\n3,4\n", "Add a header")])
def test_a_file_with_nothing_to_go_by_is_explained(draft, text, said):
    with pytest.raises(SketchwoodError, match=said):
        draft(text)


@pytest.mark.parametrize(
    ("values", "setting", "first"),
    [
        ([20150, 20151], 'time_unit = "d"', "2025-03-03T00:00"),
        ([19650, 19651], 'time_unit = "d"', "2023-10-20T00:00"),
        ([45322.5, 45323], 'time_format = "excel"', "2024-01-31T12:00"),
        ([202401, 202402], 'time_format = "%Y%m"', "2024-01-01T00:00"),
        ([20240131, 20240201], 'time_format = "%Y%m%d"', "2024-01-31T00:00"),
        ([2024013114, 2024020100], 'time_format = "%Y%m%d%H"', "2024-01-31T14:00"),
        ([20240131140700123], 'time_format = "%Y%m%d%H%M%S%f"', "2024-01-31T14:07"),
        ([1_706_710_020, 1_706_710_021.5], 'time_unit = "s"', "2024-01-31T14:07"),
        ([1_706_710_020_000], 'time_unit = "ms"', "2024-01-31T14:07"),
        ([1_706_710_020 * 10**9], 'time_unit = "ns"', "2024-01-31T14:07"),
    ],
)
def test_the_unit_or_format_of_numbers_is_written_down(draft, tmp_path, values, setting, first):
    draft("order_date,n\n" + "".join(f"{value},1\n" for value in values))
    (line,) = (line for line in (tmp_path / "p.toml").read_text().splitlines() if line.startswith("time_"))
    assert line.startswith(setting)
    assert first in line


def test_numbers_with_several_readings_need_an_option(draft):
    with pytest.raises(SketchwoodError, match="--time-format %y%m%d or --time-format %d%m%y"):
        draft("date,n\n240131,1\n")
    with pytest.raises(SketchwoodError, match="--time-unit s or --time-format %y%m%d%H%M"):
        draft("date,n\n" + "".join(f"1701{day}1407,1\n" for day in range(10, 31)))
    with pytest.raises(SketchwoodError, match="--time-unit ms or --time-format %m%d%Y%H%M%S"):
        draft("date,n\n" + "".join(f"1{day}2024140700,1\n" for day in range(10, 31)))
    assert draft("n,date\n1,86400\n", "--time-unit", "s").time == "date"
    assert draft("response_time,n\n20150,1\n").time is None


def test_a_sure_time_is_taken_over_a_doubtful_one(draft):
    assert draft("date,seen\n01/02/2024,2024-02-01T10:00Z\n").time == "seen"


def test_long_integers_are_not_drafted_as_numbers(draft):
    rows = "".join(f"{2**60 + n}\n" for n in range(100_001))
    assert draft(f"tweet\n{rows}").fields == {"tweet": "integer"}
