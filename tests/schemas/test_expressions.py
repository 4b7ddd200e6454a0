"""Expressions as the pipeline file is read: their types, their refusals and the state that they name."""

import json

import duckdb
import pytest

from sketchwood.schemas.duck import locked_connection
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.pipeline import parse_pipeline

FIELDS = '{ url = "text", n = "integer", price = "number", paid = "boolean", "user.id" = "text" }'


def pipeline(stream="", rollup="", more=""):
    head = f'name = "p"\n[streams.s]\ntime = "ts"\nfields = {FIELDS}\n'
    return parse_pipeline(f"{head}{stream}\n[[streams.s.rollups]]\n{rollup}\n{more}")


def derived(expression):
    return pipeline(f"derive.x = {json.dumps(expression)}").stream("s")


@pytest.mark.parametrize(
    ("expression", "kind"),
    [
        ("n * price", "number"),
        ("n * 1.5", "number"),
        ("hour(ts AT TIME ZONE 'America/New_York')", "integer"),
        ("hour(ts AT TIME ZONE url)", "integer"),
        ("age(ts, TIMESTAMPTZ '2020-01-01') > INTERVAL 1 DAY", "boolean"),
        ("split_part(URL, '?', 1) -- the path", "text"),
        ("'é' || user.id || \"user.id\"", "text"),
        ("url.lower()", "text"),
        ("url -> 'a' ->> 'b'", "text"),
        ("ts::DATE", "text"),
        ("ts + INTERVAL 1 HOUR", "text"),
        ("paid AND n BETWEEN 1 AND 3 AND url IN ('a', 'b') AND url IS NOT NULL", "boolean"),
        ("CASE WHEN paid THEN 'y' ELSE coalesce(nullif(url, '-'), 'n') END", "text"),
        ("array_to_string([lower(w) FOR w IN split(url, '/') IF w <> ''], '-')", "text"),
        ("lpad(n::VARCHAR, 5, '0') || repeat('*', least(n, 20)) || printf('%05d', n)", "text"),
        ("replace(replace(regexp_replace(url, '\\d+', ':id', 'g'), ' ', '%20'), url, '')", "text"),
        ("list_sum(range(1, least(n, 10)))", "integer"),
        ("damerau_levenshtein(left(url, 100), left(user.id, 100))", "integer"),
        ("levenshtein(url, user.id)", "integer"),
        ("ts > '2024-01-31' AND n = '5' AND TRY_CAST('x' AS INT) IS NULL", "boolean"),
    ],
)
def test_a_derived_field_has_the_type_of_its_expression(expression, kind):
    stream = derived(expression)
    assert stream.fields["x"] == kind
    assert "x" not in stream.inputs


@pytest.mark.parametrize(
    ("problem", "expressions"),
    [
        ("not fixed by the row", ["now()", "year(current_date)", "localtimestamp", "random()", "uuid()"]),
        ("not fixed by the row", ["today()", "ago(INTERVAL 1 DAY)", "age(ts)", "age(ts::TIMESTAMP)"]),
        ("not fixed by the row", ["current_setting('threads')", "getvariable('a')", "version()"]),
        ("not fixed by the row", ["[random() FOR w IN [1]][1]", "pg_sleep(1)", "json_serialize_plan(url)"]),
        ("not fixed by the row", ["timezone('Asia/Tokyo', url::TIMETZ)", "system.main.NOW()", "ts.age()"]),
        ("sees one row", ["sum(n)", "geomean(n)", "lag(n) OVER ()", "(SELECT 1)", "unnest([n])"]),
        ("sees one row", ["(SELECT content FROM read_text('a'))", "n IN (SELECT 1)"]),
        ("table function", ["read_text('a')"]),
        ("one expression", ["1; SELECT 2", "n, price", "n FROM t", "n AS m", "1 UNION SELECT 2"]),
        ("name each field", ["*", "COLUMNS('n')", "#1", "?"]),
        ("for one row", ["repeat(url, n)", "repeat('x', 1000000000)", "lpad(url, n::INT, ' ')"]),
        ("for one row", ["len(range(n))", "len(range(n, 5))", "len(list_resize([1], n))", "printf(url, n)"]),
        ("for one row", ["printf('%*d', n, n)", "format('{:999999999}', n)", "replace(url, 'a', url)"]),
        ("for one row", ["len([w || url FOR w IN split(url, '')])", "damerau_levenshtein(url, user.id)"]),
        ("for one row", ["list_reduce(split(url, ''), lambda a, b: a || a)"]),
        ('no field "prize". Did you mean "price"', ["n * prize"]),
        ('Did you mean "lower"', ["lowr(url)"]),
        (r"syntax error .*\(character 5\)", ["n + FROM"]),
        (r"No function matches .*casts\.$", ["url + 1"]),
        ("Conversion Error", ["n = 'many'", "ts > '2024-13-45'", "paid = 'maybe'", "price IN (1, 'x')"]),
        ("single quotes", ['url = "home"']),
        ("Unknown TimeZone", ["hour(ts AT TIME ZONE 'New York')"]),
        ("missing \\)", ["regexp_matches(url, '(')"]),
        (r"gives VARCHAR\[\]", ["split(url, '/')"]),
        ("empty", ["", " -- nothing"]),
        ("too deeply|depth", ["n" + " + n" * 2000]),
    ],
)
def test_a_bad_expression_is_refused_with_its_place(problem, expressions):
    for expression in expressions:
        with pytest.raises(SketchwoodError, match=rf"^streams\.s\.derive\.x: .*({problem})"):
            derived(expression)


def test_each_where_is_checked_at_its_own_place():
    model = '[models.m]\nstream = "s"\nkind = "vfdt"\nfeatures = ["n"]\nlabel = "paid"\nwhere = "m > 1"'
    with pytest.raises(SketchwoodError, match=r"^streams\.s\.where: a condition is true or false"):
        pipeline('where = "n"')
    with pytest.raises(SketchwoodError, match=r"^streams\.s\.rollups\[0\]\.where: now"):
        pipeline(rollup='where = "ts < now()"')
    with pytest.raises(SketchwoodError, match=r'^models\.m\.where: no field "m"'):
        pipeline(more=model)


def test_fields_are_derived_from_each_other_in_any_order_but_not_in_a_circle():
    stream = pipeline('derive = { b = "a > 1", a = "n * 2", url = "TRY_CAST(url AS INT)" }').stream("s")
    assert [stream.fields[name] for name in ("a", "b", "url")] == ["integer", "boolean", "integer"]
    assert stream.declared["url"] == "text"
    with pytest.raises(SketchwoodError, match=r"derive: (a needs b needs a|b needs a needs b)"):
        pipeline('derive = { a = "b", b = "a" }')
    with pytest.raises(SketchwoodError, match="a needs a"):
        pipeline('derive = { a = "a + 1" }')
    with pytest.raises(SketchwoodError, match="in `fields` too"):
        pipeline('derive = { url = "n" }')


def test_state_is_named_by_exactly_the_shaping_that_affects_it():
    def state(stream="", rollup='totals = ["x"]', derive='x = "y * price", y = "n + 1"'):
        return pipeline(f"derive = {{ {derive} }}\n{stream}", rollup).definitions[0].id

    assert state(rollup="") == pipeline().definitions[0].id
    assert state() == state(derive='other = "url", y = "N+1 -- one more", x = "y*price"')
    assert state() == state('key_format = "long"')
    assert state("where = \"url = 'a' AND paid\"") == state("where = \"url='a'  and paid\"")
    assert state(rollup='where = "y > 1"') == state(rollup='where = "y>1"', derive='y = "n + 1"')
    once = 'unique = { field = "url", within = "1m" }'
    assert state(once) == state(once.replace(" }", ", max_ids = 20000 }"))
    different = [
        state(),
        state(derive='x = "y * price", y = "n + 2"'),
        *(state(f"where = \"url = '{text}'\"") for text in ("a", "A", "a ", "a  ")),
        state(rollup='totals = ["x"]\nwhere = "url = \'a\'"'),
        state(rollup='where = "y > 1"'),
        state(rollup='where = "y > 1"', derive='y = "n + 2"'),
        state('explode = "items"'),
        state('paths.n = "$key"'),
        state('paths.n = "$key"\nkey_format = "long"'),
        state(once),
        state(once.replace("1m", "2m")),
        state(f'{once}\npaths.url = "link"'),
    ]
    assert len(set(different)) == len(different)


def test_the_locked_connection_reads_no_file_and_keeps_its_settings(tmp_path):
    (tmp_path / "a.csv").write_text("a\n1\n")
    cursor = locked_connection().cursor()
    for query in (f"FROM '{tmp_path}/a.csv'", "SET TimeZone = 'Asia/Tokyo'", "SET memory_limit = '9GB'"):
        with pytest.raises(duckdb.Error, match=r"Permission|locked"):
            cursor.execute(query).fetchall()
    assert cursor.execute("SELECT current_setting('TimeZone')").fetchall() == [("UTC",)]
