import re
import tomllib

import pyarrow as pa
import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.advice.asking import answer_or_advise
from sketchwood.workers.advice.trial import view_of_samples
from sketchwood.workers.agents.global_view import GlobalView
from sketchwood.workers.input.records.rows import RowReader
from tests.workers.analysts.data import LATER_TABLES, TABLES, queries, requests
from tests.workers.analysts.test_analysts import MANY_VALUED

TYPES = {pa.string(): "text", pa.int64(): "integer", pa.float64(): "number", pa.bool_(): "boolean"}
NOTHING = GlobalView({}, 0)


def without_rollups(name, rows):
    time, *fields = rows.schema
    declared = "".join(f'{field.name} = "{TYPES.get(field.type, "text")}"\n' for field in fields)
    return f'name = "p"\n[streams.{name}]\ntime = "{time.name}"\n[streams.{name}.fields]\n{declared}'


def batches_of(pipeline, rows):
    ((name, stream),) = pipeline.streams.items()
    raw = {field: rows[field].combine_chunks() for field in stream.inputs}
    return {name: RowReader(stream).read(raw, pa.arange(0, len(rows)).to_numpy(), {})}


def refusal_of(text, sql, view=NOTHING, parameters=None):
    with pytest.raises(SketchwoodError) as refusal:
        answer_or_advise(parse_pipeline(text), view, sql, parameters)
    return str(refusal.value)


def followed(text, advice):
    """The pipeline file, once the advice has been pasted where it says."""
    if derived := re.search(r"Add this to (\S+\.derive):\n\n(.*?)\n\n", advice, re.DOTALL):
        text = text.replace(f"[{derived[1]}]\n", f"[{derived[1]}]\n{derived[2]}\n")
    return text + "\n" + advice.partition("Add this to the pipeline file:")[2]


def answer_on(text, rows, sql, parameters=None):
    pipeline = parse_pipeline(text)
    with view_of_samples(pipeline, batches_of(pipeline, rows)) as view:
        return answer_or_advise(pipeline, view, sql, parameters)


@pytest.mark.parametrize("table", TABLES | LATER_TABLES)
def test_following_a_refusals_advice_makes_the_query_run(table):
    rows = (TABLES | LATER_TABLES)[table](300)
    bare, advised = without_rollups(table, rows), 0
    for sql in queries(table).values():
        if "Add this" in (advice := refusal_of(bare, sql)):
            text, advised = followed(bare, advice), advised + 1
            answer_on(text, rows, sql)
            rollups = tomllib.loads(text)["streams"][table]["rollups"]
            assert not MANY_VALUED & {field for rollup in rollups for field in rollup.get("by", ())}, advice
            assert advice.count("# up to ") == len(rollups)
    assert advised >= 0.75 * len(queries(table))


def test_advice_adds_to_the_derived_fields_that_there_are_under_new_names():
    rows, sql = (
        requests(300),
        "SELECT latency_ms > 500, sum(bytes_sent * latency_ms) FROM requests GROUP BY 1",
    )
    text = without_rollups("requests", rows) + '[streams.requests.derive]\nlatency_ms_over_500 = "true"\n'
    assert len(answer_on(followed(text, refusal_of(text, sql)), rows, sql).rows) == 2


@pytest.mark.parametrize(("field", "setting"), [("host", "by"), ("client_ip", "frequent")])
def test_advice_serves_every_value_of_a_parameter(field, setting):
    rows, sql = requests(300), f"SELECT count(*) FROM requests WHERE {field} = $it AND status < 999"
    text, values = without_rollups("requests", rows), rows[field].to_pylist()
    text = followed(text, refusal_of(text, sql, parameters={"it": "another"}))
    assert tomllib.loads(text)["streams"]["requests"]["rollups"][0][setting] == [field]
    answer = answer_on(text, rows, sql, {"it": values[0]})
    assert (answer.rows, answer.bounds, answer.warnings) == ([[values.count(values[0])]], [[None]], [])


def test_a_combination_of_fields_is_counted_once_it_is_cast_as_advised():
    rows, sql = requests(300), "SELECT count(DISTINCT (client_ip, host){}) FROM requests"
    text, cast = without_rollups("requests", rows), sql.format("::TEXT")
    assert "cast it" in refusal_of(text, sql.format(""))
    pairs = rows.group_by(["client_ip", "host"]).aggregate([])
    assert answer_on(followed(text, refusal_of(text, cast)), rows, cast).rows == [[len(pairs)]]


def test_a_derived_field_that_fails_on_rows_which_the_query_leaves_out_loses_none():
    rows = requests(300)
    sql = "SELECT max(split_part(url, '/', 3)::INTEGER) FROM requests WHERE url LIKE '/products/%'"
    text = without_rollups("requests", rows) + "[[streams.requests.rollups]]\n"
    assert answer_on(followed(text, refusal_of(text, sql)), rows, "SELECT count(*) FROM requests").rows == [
        [300]
    ]


def test_a_latency_is_never_advised_as_a_group_and_the_bin_that_is_advised_works():
    rows, sql = requests(300), "SELECT {}, sum(bytes_sent) FROM requests GROUP BY 1"
    text = without_rollups("requests", rows)
    advice = refusal_of(text, sql.format("latency_ms"))
    assert "by =" not in advice
    binned = sql.format(re.search(r"such as (floor\(.*?\))", advice)[1])
    assert answer_on(followed(text, refusal_of(text, binned)), rows, binned).rows


def test_counts_in_the_state_overrule_what_a_name_suggests():
    rows = requests(6_000).rename_columns({"client_ip": "peer"})
    text = (
        without_rollups("requests", rows) + '[[streams.requests.rollups]]\ndistinct = ["peer", "user_agent"]'
    )
    pipeline, sql = parse_pipeline(text), "SELECT {}, median(latency_ms) FROM requests GROUP BY 1"
    with view_of_samples(pipeline, batches_of(pipeline, rows)) as view:
        assert 'by = ["user_agent"]' in refusal_of(text, sql.format("user_agent"), view)
        assert "peer has too many values" in refusal_of(text, sql.format("peer"), view)
