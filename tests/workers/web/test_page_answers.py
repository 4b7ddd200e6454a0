"""Answers, cards and layout on the live page."""

import csv
import re
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import expect

from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.standing.runs import Run
from tests.support.browser import chromium, opened, run
from tests.support.engine import batch_of, ingest
from tests.support.web import MARKUP, FolderWorker, call

TRADES = """
name = "trades"

[streams.trades]
fields = { country = "text", desk = "integer", shelf = "text", rate = "number", size = "number", up = "text" }

[streams.unread]
fields = { note = "text" }

[[streams.trades.rollups]]
by = ["country", "desk", "shelf"]
every = "1h"
totals = ["rate", "size"]
quantiles = ["rate"]

[models.rising]
stream = "trades"
kind = "cvfdt"
features = ["size"]
label = "up"

[queries.busy]
sql = "SELECT count(*) AS \\"MARKUP\\" FROM trades"
every = "30s"
output = "trades.busy"

[queries.largest]
sql = "SELECT max(size) AS largest FROM trades"
metric = true
""".replace("MARKUP", MARKUP)
ROWS, NEW_YEAR, STEP = 24_000, 1_767_225_600_000_000, 300_000_000
COUNTRIES = [f"C{number:02}" for number in range(38)]  # the later, the larger
WIDE = """SELECT shelf, time_bucket(INTERVAL '1 day', ts) AS day, count(*) AS trades, sum(size) AS total_size,
median(rate) AS median_rate FROM trades GROUP BY 1, 2 ORDER BY 1, 2"""


def trades():
    """Over 83 days. Halfway, large trades stop going up and small ones start."""
    random, weights = np.random.default_rng(0), np.arange(1, 39) ** 2
    size = random.uniform(0, 1000, ROWS).round(2)
    columns = {
        "country": random.choice(COUNTRIES, ROWS, p=weights / weights.sum()),
        "desk": random.choice([1001, 1002, 1003], ROWS),
        "shelf": random.choice(["Books", "Electronics"], ROWS),
        "rate": random.choice([1.0801, 1.0821, 1.0841], ROWS),
        "size": size,
        "up": np.where((size > 500) == (np.arange(ROWS) < ROWS // 2), "yes", "no"),
    }
    return pa.record_batch(columns)


def counted(text, folder, rows):
    batch = batch_of(rows, NEW_YEAR + np.arange(len(rows)) * STEP)
    return ingest(parse_pipeline(text), folder, {"trades": batch}, partitions=2)


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    edited = TRADES.replace("models.rising", "models.renamed") + '[[streams.trades.rollups]]\nby = ["up"]'
    return SimpleNamespace(
        first=counted(TRADES, tmp_path_factory.mktemp("first"), trades()),
        fewer=counted(TRADES, tmp_path_factory.mktemp("fewer"), trades()[:300]),
        edited=counted(edited, tmp_path_factory.mktemp("edited"), trades()[:300]),
    )


@pytest.fixture(scope="module")
def browser(clients):
    with chromium() as launched:
        yield launched


@pytest.fixture
def worker(clients):
    return FolderWorker(clients.first)


@pytest.fixture
def page(browser, url):
    with opened(browser, url) as page:
        expect(page.locator(".covers")).to_contain_text("rows")
        yield page


def test_a_chart_has_the_largest_groups_and_says_how_many_it_leaves_out(page):
    countries = trades()["country"].to_pylist()
    largest = sorted(sorted(COUNTRIES, key=countries.count)[-8:])
    run(page, "SELECT date_trunc('month', ts), country, count(*) FROM trades GROUP BY 1, 2 ORDER BY 1, 2")
    expect(page.locator("#answer .legend button")).to_have_text(largest)
    expect(page.locator(".left-out")).to_have_text(
        "The chart has the largest 8 of 38 groups, and leaves out 30."
    )

    run(page, "SELECT country, shelf, count(*) FROM trades GROUP BY 1, 2 ORDER BY 1, 2")
    expect(page.locator(".left-out")).to_contain_text("the largest 40 of 75 groups")
    expect(page.locator("#answer rect")).to_have_count(40)
    assert min(page.locator("#answer .xtick").all_text_contents()) > "C15"


def test_an_integer_that_names_a_group_gets_a_line_for_each_value(page):
    run(
        page, "SELECT date_trunc('hour', ts), desk, count(*) FROM trades GROUP BY 1, 2 ORDER BY 1, 2 LIMIT 99"
    )
    expect(page.locator("#answer .legend button")).to_have_text(["1001", "1002", "1003"])
    expect(page.locator("#answer polyline")).to_have_count(3)
    expect(page.locator("#answer td").nth(1)).to_have_text("1001")


def test_close_numbers_have_the_digits_that_tell_them_apart(page):
    run(page, "SELECT min(rate), max(rate) FROM trades")
    expect(page.locator("#answer .value")).to_have_text(["1.0801", "1.0841"])
    run(page, "SELECT min(rate) / 10 + 1234567, max(rate) / 10 + 1234567 FROM trades")
    expect(page.locator("#answer .value")).to_have_text(["1,234,567.108", "1,234,567.1084"])
    run(page, "SELECT histogram(rate, [1.081, 1.083, 1.085]) FROM trades")
    expect(page.locator("#answer .xtick")).to_contain_text(
        ["up to 1.081", "1.081 to 1.083", "1.083 to 1.085"]
    )


def test_the_address_keeps_the_query_through_a_reload_and_going_back(page):
    box, example = page.get_by_label("SQL"), page.get_by_label("SQL").input_value()
    first, second = 'SELECT count(*) AS "a&b=#%+"\nFROM trades', "SELECT max(size) AS second FROM trades"
    for sql in (first, second):
        run(page, sql)
    page.reload()
    expect(page.locator("#answer .label")).to_have_text("second")
    page.go_back()
    expect(page.locator("#answer .label")).to_have_text("a&b=#%+")
    expect(box).to_have_value(first)
    page.go_back()
    expect(box).to_have_value(example)


def test_the_whole_answer_is_saved_as_csv(page):
    run(page, "SELECT date_trunc('hour', ts) AS hour, count(*) AS n FROM trades GROUP BY 1")
    expect(page.locator(".covers")).to_contain_text("The first 500 of 2,000 rows")
    with page.expect_download() as saving:
        page.get_by_role("button", name="Save as CSV").click()
    rows = list(csv.DictReader(saving.value.path().read_text().splitlines()))
    assert (len(rows), sum(int(row["n"]) for row in rows)) == (2000, ROWS)


# The words that are split over lines, or that reach past the side of their card or of a table's box.
SPOILT_WORDS = """() => {
  const spoilt = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let text; (text = texts.nextNode()); ) {
    const parent = text.parentElement;
    const box = parent.closest("svg, .tree, option") ? null : parent.closest(".rows, .card, header");
    for (const word of box ? text.data.matchAll(/[\\w,.]+/g) : []) {
      const range = new Range(), edges = box.getBoundingClientRect();
      range.setStart(text, word.index);
      range.setEnd(text, word.index + word[0].length);
      const parts = [...range.getClientRects()];
      const isClipped = parts.some(({ left, right }) => left < edges.left || right > edges.right);
      if (parts.length > 1 || isClipped) spoilt.push(word[0]);
    }
  }
  return spoilt;
}"""


@pytest.mark.parametrize("width", [390, 1280])
def test_no_word_or_number_is_broken_or_clipped(browser, url, width):
    with opened(browser, url, width) as page:
        expect(page.locator(".model tbody tr").first).to_be_visible()
        for sql, count in ((WIDE, 5), ("SELECT shelf, desk, sum(size) * 1000 FROM trades GROUP BY 1, 2", 3)):
            run(page, sql)
            expect(page.locator("#answer th")).to_have_count(count)
            assert page.evaluate(SPOILT_WORDS) == []
            assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_refresh_keeps_scrolling_and_focus(page, worker, clients):
    run(page, "SELECT date_trunc('hour', ts), shelf, count(*) AS n FROM trades GROUP BY 1, 2 ORDER BY 1, 2")
    rows, key = page.locator("#answer .rows"), page.locator("#answer .legend button", has_text="Books")
    key.click()
    rows.evaluate("rows => rows.scrollTo(0, 200)")
    partitions = page.locator(".stream .rows").first.element_handle()
    worker.query.view = clients.fewer.backend.open_view
    expect(page.locator("#totals")).to_contain_text("300")
    expect(page.locator(".covers")).to_contain_text(re.compile("^50 rows"))
    assert rows.evaluate("rows => rows.scrollTop") == 200
    expect(key).to_be_focused()
    expect(key).to_have_attribute("aria-pressed", "false")
    assert partitions.evaluate("rows => rows.isConnected")


def test_the_page_follows_an_edit_of_the_pipeline(page, worker, clients):
    expect(page.locator(".model h2")).to_have_text(["rising"])
    run(page, "SELECT up, count(*) FROM trades GROUP BY 1 ORDER BY 1")
    expect(page.locator("#answer .error")).to_be_visible()
    page.get_by_label("SQL").fill("SELECT half a thought")
    vars(worker).update(vars(FolderWorker(clients.edited)))
    expect(page.locator(".model h2")).to_have_text(["renamed"])
    expect(page.locator(".model .value").first).to_have_text("300")
    expect(page.locator("#answer td:first-child")).to_have_text(["no", "yes"])
    expect(page.locator(".error")).to_have_count(0)
    expect(page.get_by_label("SQL")).to_have_value("SELECT half a thought")


def test_drift_events_have_their_time_and_the_row_of_the_chart(page, url):
    events = page.locator(".model .events .quiet")
    expect(events).to_have_count(len(call(url, "/models/rising").json["drift_events"]))
    told = [
        re.match(r"(.+) UTC · row ([\d,]+) of the chart", text).groups()
        for text in events.all_text_contents()
    ]
    rows = [int(row.replace(",", "")) for _, row in told]
    assert any(ROWS / 2 < row < ROWS / 2 + 1000 for row in rows)
    for (time, _), row in zip(told, rows, strict=True):
        since_new_year = datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp() * 1e6 - NEW_YEAR
        assert since_new_year / STEP == pytest.approx(row, abs=3)


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("SELCT count(*) FROM trades", "'SELCT' (line 1, column 1). Did you mean SELECT?"),
        ("SELECT count(*) FROM trades\nWEHRE desk = 1", "'WEHRE' (line 2, column 1). Did you mean WHERE?"),
    ],
)
def test_a_misspelled_keyword_is_named(page, sql, words):
    run(page, sql)
    expect(page.locator("#answer .error")).to_contain_text(words)


def test_standing_queries_are_shown_with_their_last_runs_and_can_be_asked(page, worker):
    busy, largest = (page.locator(".standing", has_text=name) for name in ("busy", "largest"))
    expect(busy).to_contain_text("every 30s, to topic trades.busy · this worker has not run it")
    expect(busy.locator("pre")).to_contain_text(MARKUP)
    runs = {"busy": Run(NEW_YEAR, "current"), "largest": Run(NEW_YEAR, "behind", f"{MARKUP} is catching up")}
    worker.standing = SimpleNamespace(latest=lambda: runs)
    expect(page.locator(".standing .pill")).to_have_text(["current", "behind"])
    expect(busy).to_contain_text("last run at 00:00:00 UTC")
    expect(largest.locator(".message")).to_have_text(f"{MARKUP} is catching up")
    busy.get_by_role("button").click()
    expect(page.locator("#answer .tile")).to_have_text(f"{MARKUP}24,000exact")
    assert page.locator("main img").count() == 0


def test_a_stream_that_nothing_reads_is_shown_too(page):
    expect(page.locator(".stream", has_text="unread")).to_contain_text("no rollup or model reads it")
    expect(page.locator("#health")).to_have_text("Live")
