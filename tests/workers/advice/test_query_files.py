import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.advice.queries import read_queries, split_queries


def test_a_semicolon_in_text_or_in_a_comment_ends_no_query():
    first = """SELECT ';', 'it''s;', e'\\';', $$;$$, "a;b", $1, $2 /* ; */ -- ;\nFROM t"""
    assert [query.sql for query in split_queries(f"{first};;\nSELECT 2 -- the last needs none")] == [
        first,
        "SELECT 2 -- the last needs none",
    ]


def test_a_query_is_named_by_its_line_and_the_comment_above_it():
    text = "-- The shop\n\n-- Users\n-- a day\nSELECT 1; -- slow\nSELECT\n  2;\n/* Sales */ SELECT 3;"
    assert list(map(str, split_queries(text))) == ["line 5, Users", "line 6, SELECT 2", "line 8, Sales"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"-- nothing yet\n", "there are no queries"),
        (b"SELECT 1;\nSELECT 'a;\nSELECT 3;", "line 2: this ' is never closed"),
        (b"SELECT 1;" * 501, "at most 500 queries"),
        (b" " * 2**21, "at most 1,048,576 characters"),
        (b"SELECT '\xff';", "utf-8"),
        (None, "No such file"),
    ],
    ids=["empty", "unclosed", "many", "large", "not text", "absent"],
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, reason):
    if content:
        (tmp_path / "q.sql").write_bytes(content)
    with pytest.raises(SketchwoodError, match=rf"q\.sql: .*{reason}"):
        read_queries(tmp_path / "q.sql")
