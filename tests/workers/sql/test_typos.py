import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.sql.syntax import parse


@pytest.mark.parametrize(
    ("sql", "typo", "keyword"),
    [
        ("SELCT count(*) FROM visits", "SELCT", "SELECT"),
        ("selct site, count(*) FROM visits GROUP BY 1", "selct", "SELECT"),
        ("SELECT count(*) FROM visits WEHRE site = 'a'", "WEHRE", "WHERE"),
        ("SELECT count(*) FROM visits v WEHRE site = 'a'", "WEHRE", "WHERE"),
        ("SELECT count(*) FORM visits", "FORM", "FROM"),
        ("SELECT site, count(*) FROM visits GROPU BY 1", "GROPU", "GROUP"),
        ("SELECT site FROM visits GROUP BY 1 ODER BY 1", "ODER", "ORDER"),
        ("SELECT site FROM visits LIMT 5", "LIMT", "LIMIT"),
        ("SELECT count(DISTNCT user) FROM visits", "DISTNCT", "DISTINCT"),
        ("SELECT count(*) FROM visits WHERE a = 1 ADN b = 2", "ADN", "AND"),
        ("SELCT count(*) FROM visits WEHRE site = 'a'", "SELCT", "SELECT"),
    ],
)
def test_a_misspelled_keyword_is_named(sql, typo, keyword):
    with pytest.raises(SketchwoodError) as refusal:
        parse(sql)
    assert f"'{typo}' (line 1, column {sql.index(typo) + 1}). Did you mean {keyword}?" in str(refusal.value)


@pytest.mark.parametrize(
    "sql", ["SELECT count(*) FROM orders WHERE", "SELECT form, ) FROM visits", "SELECT 1 FROM orders o o2"]
)
def test_a_name_that_looks_like_a_keyword_is_not_blamed(sql):
    with pytest.raises(SketchwoodError, match="not valid SQL near"):
        parse(sql)
