from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.engine import batch_of, ingest
from tests.support.online_kinds import SETTINGS, mixed_rows, pipeline_for
from tests.support.tools import tool
from tests.support.web import LINK, MARKUP, FolderWorker, served

expect.set_options(timeout=60_000)


@pytest.fixture
def browser():
    chromium = tool("chromium")
    with sync_playwright() as playwright:
        # No name but loopback's resolves, so the page is offline.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        with playwright.chromium.launch(executable_path=chromium, args=[rules]) as launched:
            yield launched


@contextmanager
def opened(browser, url):
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.goto(url)
    yield page
    page.close()
    assert faults == []


def run(page, sql):
    page.get_by_label("SQL").fill(sql)
    page.get_by_role("button", name="Run").click()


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
        expect(page.locator("#answer .errorbar")).to_have_count(3)
        expect(page.locator("#answer .xtick")).to_have_text([f"{LINK[:22]}…", f"{MARKUP[:22]}…", "it's"])
        page.locator("#answer .point").first.hover(force=True)
        expect(page.locator("#answer .hovertext")).to_contain_text(LINK)
        assert page.locator("main img, main a").count() == 0

        page.get_by_role("button", name="over time").click()
        expect(page.locator("#answer .js-fill")).to_have_count(1)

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
def other_kinds(tmp_path_factory):
    rows = mixed_rows(600)
    tables = [f'[models.{kind}]\nstream = "rows"\n{settings}' for kind, settings in SETTINGS.items()]
    pipeline = pipeline_for(rows, "\n".join([SETTINGS["linear"], *tables]))
    return ingest(pipeline, tmp_path_factory.mktemp("kinds"), {"rows": batch_of(rows, range(len(rows)))})


def test_every_other_kind_of_model_has_a_card(browser, other_kinds):
    with served(FolderWorker(other_kinds)) as url, opened(browser, url) as page:
        expect(page.locator(".model:has(tbody tr)")).to_have_count(len(other_kinds.pipeline.models))
        assert not {"undefined", "NaN"} & set(page.locator("#models").inner_text().split())
