"""The live page while parts of a real pipeline stop. Each role has its own worker, and the broker is ours."""

import re
import signal
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.broker import jar_broker
from tests.support.browser import chromium, figure, opened
from tests.support.web import MARKUP
from tests.support.workers import Cluster

PIPELINE = """
name = "{name}"

[streams.orders]
topic = "{name}.orders"
fields = { id = "text", amount = "number" }

[streams.verdicts]
topic = "{name}.verdicts"
fields = { id = "text", fraud = "boolean" }

[[streams.orders.rollups]]
totals = ["amount"]

[models.fraud]
stream = "orders"
kind = "vfdt"
features = ["amount"]
label = "fraud"
id = "id"
labels = { stream = "verdicts" }
"""


def orders(count):
    return ({"id": str(number), "amount": number % 100} for number in range(count))


@pytest.fixture(scope="module")
def running(can_start_brokers, tmp_path_factory):
    """It starts on topics that do not exist."""
    with (
        jar_broker({"log.cleaner.enable": "false"}) as broker,
        closing(Cluster(broker.address, "watched", tmp_path_factory.mktemp("watched"))) as cluster,
        chromium() as browser,
    ):
        cluster.define(PIPELINE)
        # A long session, so that a worker which is woken goes on with no rebalance.
        flags = ("--checkpoint-interval", "0.4", "--session-timeout", "120")
        roles = ("ingest", "aggregate", "query")
        workers = {role: cluster.start("--role", role, *flags, quick=False) for role in roles}
        cluster.until(workers["query"].is_ready)
        with opened(browser, workers["query"].url) as page:
            yield SimpleNamespace(broker=broker, cluster=cluster, page=page, **workers)


@pytest.fixture
def page(running):
    """Live, and with all input counted."""
    if not running.cluster.topics.find("watched.orders"):
        running.cluster.produce("watched.verdicts", [], partitions=2)
        running.cluster.produce("watched.orders", orders(100), partitions=2)
    expect(running.page.locator("#health")).to_have_text("Live", timeout=120_000)
    expect(figure(running.page, "Lag")).to_have_text("0")
    return running.page


@contextmanager
def frozen(part):
    part.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        part.process.send_signal(signal.SIGCONT)


def expect_old_figures(page, health, words):
    expect(page.locator("#notices")).to_contain_text(words, timeout=120_000)
    expect(page.locator("#health")).to_have_text(health)
    expect(page.locator("#totals .tile").first).to_have_css("opacity", "0.5")
    expect(figure(page, "Records a second")).to_have_text("–")
    age = figure(page, "Age of answers")
    then = age.inner_text()
    assert float(then.split()[0]) >= 2
    expect(age).not_to_have_text(then)


def test_topics_that_do_not_exist_are_named(running):
    expect(running.page.locator("#health")).to_have_text("No topic")
    expect(running.page.locator("#notices .message")).to_contain_text(
        ['"watched.orders"', '"watched.verdicts"']
    )


def test_a_stream_of_labels_shows_its_dead_letters_and_their_reasons(running, page):
    verdicts = [{"id": "1", "fraud": True}, b"not json", b"not json", {"id": "2", "fraud": MARKUP}]
    running.cluster.produce("watched.verdicts", verdicts)
    expect(figure(page, "Dead letters")).to_have_text("3")
    card = page.locator(".stream", has_text="watched.verdicts")
    expect(card.locator("td.warn[data-heading='Dead letters']")).to_have_text(["1", "2"])
    expect(card.locator("li")).to_have_text([re.compile("JSON.*2 records"), re.compile("fraud.*1 record")])
    assert page.locator("main img").count() == 0


def test_a_frozen_aggregator_is_named(running, page):
    with frozen(running.aggregate):
        expect_old_figures(page, "Stopped", "The aggregator has stopped")


def test_the_page_tells_when_its_own_worker_is_frozen(running, page):
    with frozen(running.query):
        expect_old_figures(page, "Offline", "is not answering")
        expect(figure(page, "Lag")).to_have_text("–")


def test_a_frozen_broker_is_named_and_the_lag_is_unknown(running, page):
    with frozen(running.broker):
        expect_old_figures(page, "No broker", "Kafka is not answering")
        expect(figure(page, "Lag")).to_have_text("–")


def test_a_stopped_ingest_is_named_even_with_no_input_and_the_lag_is_real(running, page):
    assert running.ingest.stop() == 0
    expect_old_figures(page, "Stopped", "Ingest has stopped")
    running.cluster.produce("watched.orders", orders(50_000))
    expect(figure(page, "Lag")).to_have_text("50,000")
    expect(page.locator("#health")).to_have_text("Stopped")
    page.reload()
    expect_old_figures(page, "Stopped", "Ingest has stopped")
