import json

import pytest

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.agents.local import run as local
from sketchwood.workers.client import Client
from sketchwood.workers.input.files import input_file
from tests.support.commands import invoke
from tests.support.workers import sketchwood

PIPELINE = """
name = "shop"
[streams.visits]
fields = { user = "text", spent = "number" }
[[streams.visits.rollups]]
quantiles = ["spent"]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop.toml").write_text(PIPELINE)
    return tmp_path


def table(numbers):
    return "user,spent\n" + "".join(f"u{n},{n}\n" for n in numbers)


def run(*arguments):
    return invoke("run", "shop.toml", *arguments, "--state", "state")


def totals():
    return list(Client("shop.toml", state="state").query("SELECT count(*), sum(spent) FROM visits").rows[0])


def test_globs_are_expanded_and_no_file_counts_twice(folder):
    for name, numbers in {"a": [1, 2], "b": [4], "copy of a": [1, 2]}.items():
        (folder / f"{name}.csv").write_text(table(numbers))
    run("visits=*.csv")
    assert "already counted" in run("a.csv").stderr
    assert totals() == [3, 7]


def test_a_file_that_has_grown_adds_only_its_new_rows(folder):
    for last in (3, 5):
        (folder / "a.csv").write_text(table(range(last)))
        run("a.csv")
    assert totals() == [5, 10]


def test_a_query_typed_in_another_encoding_is_refused_and_not_answered_with_nothing(folder):
    (folder / "a.csv").write_text(table([1]))
    run("a.csv")
    typed = "SELECT 'Bücher'".encode("latin-1").decode(errors="surrogateescape")
    with pytest.raises(SketchwoodError, match="not valid UTF-8"):
        invoke("query", "shop.toml", typed, "--state", "state", "--json")


def test_standard_input_is_read_and_not_counted_twice():
    for _ in range(2):
        sketchwood("run", "shop.toml", "visits=-", "--state", "state", input=table([1, 2]))
    assert totals() == [2, 3]


def test_an_interrupted_run_resumes(folder, monkeypatch):
    (folder / "a.csv").write_text(table(range(1000)))
    monkeypatch.setattr(input_file, "_BLOCK", 1000)
    feed = local.LocalRun.feed_together

    def feed_until_interrupted(engine, *arguments):
        feed(engine, *arguments)
        if arguments[-1][0].end > 600:
            raise KeyboardInterrupt
        if arguments[-1][0].end < 400:
            engine.save()

    with monkeypatch.context() as patch:
        patch.setattr(local.LocalRun, "feed_together", feed_until_interrupted)
        invoke("run", "shop.toml", "a.csv", "--state", "state", exit_code=130)
    assert "going on after" in run("a.csv").stderr
    assert totals() == [1000, sum(range(1000))]


def test_rejected_rows_are_counted_and_kept(folder):
    (folder / "a.csv").write_text(table([1, "x", "\x1b[2J", 2]))
    said = run("a.csv").stderr
    assert "read 2 rows and rejected 2, which are kept in state/rejected.jsonl" in said
    assert '2 like line 3: field "spent": "x" is not a number' in said
    kept = [json.loads(line) for line in (folder / "state" / "rejected.jsonl").read_text().splitlines()]
    assert [(row["file"], row["line"], row["text"]) for row in kept] == [
        ("a.csv", 3, "ux,x"),
        ("a.csv", 4, "u\x1b[2J,\x1b[2J"),
    ]


def test_a_file_with_no_good_row_fails_and_can_be_run_again(folder):
    (folder / "a.csv").write_text(table(["none given"] * 3))
    with pytest.raises(SketchwoodError, match="accepted no row"):
        run("a.csv")
    with pytest.raises(SketchwoodError, match="accepted no row"):
        run("a.csv")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["visit=shop.toml"], 'Did you mean "visits"'),
        (["visits=nothing.csv"], "nothing.csv: no such file"),
        (["visits=~visits.csv"], "~visits.csv: no such file"),
        (["visits=*.csv"], "no file matches"),
        (["shop.toml", "--key", "usr"], 'Did you mean "user"'),
        (["shop.toml", "--encoding", "klingon"], "no encoding"),
        (["shop.toml", "--separator", "::"], "one plain character"),
    ],
)
def test_a_wrong_argument_is_explained(arguments, said):
    with pytest.raises(SketchwoodError, match=said):
        run(*arguments)


@pytest.mark.parametrize("form", [[], ["--json"], ["--csv"]], ids=str)
def test_an_answer_with_an_accent_is_printed_where_the_locale_is_ascii(folder, monkeypatch, form):
    (folder / "shop.toml").write_text(f'{PIPELINE}by = ["user"]')
    (folder / "a.csv").write_text("user,spent\nZoë,1\n")
    run("a.csv")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    monkeypatch.setenv("LC_ALL", "C")
    sql = "SELECT user, count(*) FROM visits WHERE user = 'Zoë' GROUP BY user"
    assert "Zoë" in sketchwood("query", "shop.toml", sql, "--state", "state", *form).stdout
    if not form:
        assert "Zoë" in sketchwood("top", input="Zoë\n").stdout
