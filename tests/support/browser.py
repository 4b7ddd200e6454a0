"""The live page in a real Chromium. The engine cannot run in a thread that has a browser open."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.tools import tool

expect.set_options(timeout=60_000)


@contextmanager
def chromium():
    program = tool("chromium")
    with sync_playwright() as playwright:
        # No name but loopback's resolves, so the page is offline.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        with playwright.chromium.launch(executable_path=program, args=[rules]) as launched:
            yield launched


@contextmanager
def opened(browser, url, width=1280):
    page, faults = browser.new_page(viewport={"width": width, "height": 800}), []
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


def figure(page, label):
    return page.locator("#totals .tile", has_text=label).locator(".value")
