import re

import msgspec
import pytest
from playwright.sync_api import expect

from sketchwood.schemas.answers import Answer, Covers
from tests.support.browser import chromium, opened, run
from tests.support.engine import batch_of, ingest
from tests.support.online_kinds import EVERY_KIND, mixed_rows, pipeline_for
from tests.support.web import LINK, MARKUP, FolderWorker, served


@pytest.fixture
def browser():
    with chromium() as launched:
        yield launched


def test_the_page_runs_queries_and_shows_the_tree_with_every_value_as_text(browser, url):
    with opened(browser, url) as page:
        expect(page.locator("#totals")).to_contain_text("40,000")
        expect(page.locator(".stream tbody tr")).to_have_count(2)
        expect(page.locator(".tree .when", has_text=MARKUP).first).to_be_visible()
        expect(page.locator(".tree .leaf b", has_text=MARKUP).first).to_be_visible()

        run(page, f'SELECT site, count(DISTINCT user) AS "{MARKUP}" FROM visits GROUP BY site')
        expect(page.locator("#answer th")).to_have_text(["site", MARKUP])
        expect(page.locator("#answer td:first-child")).to_have_text([LINK, MARKUP, "it's"])
        expect(page.locator("#answer .bounds")).to_have_count(3)
        expect(page.locator("#answer .whisker")).to_have_count(3)
        expect(page.locator("#answer .xtick")).to_have_text([f"{LINK[:22]}…", f"{MARKUP[:22]}…", "it's"])
        page.locator("#answer rect").first.hover(force=True)
        expect(page.locator("#answer .tooltip")).to_contain_text(LINK)
        assert page.locator("main img, main a").count() == 0

        page.get_by_role("button", name="over time").click()
        expect(page.locator("#answer polygon")).to_have_count(1)

        page.get_by_role("button", name="What can I ask?").click()
        expect(page.locator("#answer .chart")).to_be_hidden()

        run(page, f'SELECT count(*) FROM "{MARKUP}"')
        expect(page.locator("#answer .error")).to_contain_text(MARKUP)
        assert page.evaluate("window.ran") is None


def test_the_page_asks_for_the_token(browser, worker):
    with served(worker, token="right") as url, opened(browser, url) as page:
        for token, words in (("wrong", "not this worker's token"), ("right", "40,000")):
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Open").click()
            expect(page.locator("main")).to_contain_text(words)


@pytest.fixture(scope="module")  # so before the browser, beside whose event loop the engine cannot run
def every_kind(tmp_path_factory):
    rows = mixed_rows(600)
    tables = [f'[models.{kind}]\nstream = "rows"\n{settings}' for kind, settings in EVERY_KIND.items()]
    pipeline = pipeline_for(rows, "\n".join([EVERY_KIND["linear"], *tables]))
    return ingest(pipeline, tmp_path_factory.mktemp("kinds"), {"rows": batch_of(rows, range(len(rows)))})


def test_every_kind_of_model_has_a_card(browser, every_kind):
    with served(FolderWorker(every_kind)) as url, opened(browser, url) as page:
        filled = page.locator(".model:has(tbody tr, .tile + .tile)")
        expect(filled).to_have_count(len(every_kind.pipeline.models))
        assert not {"undefined", "NaN"} & set(page.locator("#models").inner_text().split())


def answer_with(page, columns, cells):
    """Has the page show these rows of (value, bounds), in columns given as {name: type}."""
    rows, bounds = ([[cell[part] for cell in row] for row in cells] for part in (0, 1))
    covers = Covers(offsets={"visits": {0: 1}})
    aggregated = [at > 0 for at in range(len(columns))]
    answer = Answer(
        columns=list(columns),
        types=[*columns.values()],
        rows=rows,
        bounds=bounds,
        covers=covers,
        aggregated=aggregated,
    )
    page.route("**/query", lambda route: route.fulfill(body=msgspec.json.encode(answer)))
    run(page, "SELECT 1")
    expect(page.locator("#answer th")).to_have_text(list(columns))
    assert not re.search("NaN|undefined|Infinity", page.locator("#answer").inner_html())


def test_bounds_on_times_text_and_nulls_are_shown_and_leave_the_charts_whole(browser, url):
    minutes = [f"2026-01-01T00:0{minute}:00Z" for minute in range(4)]
    buckets = [(minute, None) for minute in minutes]
    counts = [(5, None), (None, [0, 9]), (7, [None, None]), (8, [6, None])]
    with opened(browser, url) as page:
        expect(page.locator("#answer .covers")).to_contain_text("rows")
        firsts = [(minutes[0], None), (minutes[1], minutes[1:3]), (None, [None, minutes[3]]), (None, None)]
        words = [("a", None), ("b", ["a", "c"]), ("b", None), ("b", None)]
        sites = [(site, None) for site in "wxyz"]
        columns = {"site": "text", "first": "time", "last": "time", "word": "text", "n": "integer"}
        answer_with(page, columns, list(zip(sites, firsts, buckets, words, counts, strict=True)))
        expect(page.locator("#answer .bounds")).to_have_text(
            [
                *("2026-01-01 00:01:00 to 2026-01-01 00:02:00", "a to c", "0 to 9"),
                *("at most 2026-01-01 00:03:00", "no bounds known", "at least 6"),
            ]
        )
        expect(page.locator("#answer .xtick")).to_have_text(list("wxyz"))
        expect(page.locator("#answer .whisker")).to_have_count(3)
        expect(page.locator("#answer .whisker .open")).to_have_count(2)

        answer_with(page, {"bucket": "time", "n": "integer"}, list(zip(buckets, counts, strict=True)))
        expect(page.locator("#answer .xtick")).to_have_text([minute[11:19] for minute in minutes])
        expect(page.locator("#answer circle")).to_have_count(3)
        expect(page.locator("#answer .whisker")).to_have_count(1)


def test_a_classifiers_card_has_the_scores_of_its_probabilities(browser, url):
    with opened(browser, url) as page:
        card = page.locator(".card.model", has_text="buyer")
        for text in ("Log loss", "PR AUC", "Calibration of yes", "Precision and recall by threshold"):
            expect(card.get_by_text(text, exact=True)).to_be_visible()
        expect(card.locator("table", has_text="importance").locator("tbody tr")).to_have_count(3)
        expect(card.locator("table", has_text="flagged").locator("tbody tr")).to_have_count(6)
        expect(card).to_contain_text(MARKUP)
