"""The real HTTP server, in this process, in front of a state folder."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from prometheus_client.parser import text_string_to_metric_families

from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.kafka.pulse import Pulse
from sketchwood.workers.kafka.status import RoleStatus, WorkerStatus
from sketchwood.workers.web import server
from sketchwood.workers.web.access import Access
from sketchwood.workers.web.app import build_api
from tests.support.engine import batch_of, ingest

MARKUP = "<img src=x onerror=window.ran=1>"
LINK = '<a href="/healthz">a</a>'
SHOP = """
name = "shop"

[streams.visits]
fields = { user = "text", site = "text", page = "text", spent = "number", items = "integer", bought = "text" }
paths = { spent = "basket.total" }
missing = ["-999"]

[[streams.visits.rollups]]
by = ["site"]
every = "1m"
distinct = ["user"]
quantiles = ["spent"]
frequent = ["page"]

[models.buyer]
stream = "visits"
kind = "cvfdt"
features = ["site", "spent", "items"]
label = "bought"

[models.kinds]
stream = "visits"
kind = "kmeans"
features = ["spent", "items"]
k = 3
"""


def visits(count, seed=0):
    """Visitors buy on the site whose name is markup, and elsewhere if they spend under 40."""
    random = np.random.default_rng(seed)
    site, spent = random.choice([MARKUP, LINK, "it's"], count), random.uniform(0, 100, count).round(2)
    columns = {
        "user": random.integers(0, 10**6, count).astype(str),
        "site": site,
        "page": (random.zipf(1.5, count) % 100).astype(str),
        "spent": spent,
        "items": random.integers(1, 10, count),
        "bought": np.where((site == MARKUP) | (spent < 40), "yes", MARKUP),
    }
    return pa.record_batch(columns)


def shop(state, rows, text=SHOP):
    """A client of a state folder that has counted these rows too."""
    times = 1_767_225_600_000_000 + np.arange(len(rows)) * 10_000
    return ingest(parse_pipeline(text), state, {"visits": batch_of(rows, times)}, partitions=2)


class FolderWorker:
    """What the HTTP side sees of a worker that has only the query role."""

    def __init__(self, client):
        self.pipeline = client.pipeline
        self.settings = SimpleNamespace(state=".")
        self.pulse = Pulse(0, 0, {}, {stream.topic: {} for stream in self.pipeline.streams.values()})
        self.query = SimpleNamespace(ready=True, view=client.backend.open_view, pulse=lambda: self.pulse)
        self.jobs, self.standing = [], None
        self.alive = self.ready = True

    def status(self):
        return WorkerStatus(self.pipeline.name, self.alive, self.ready, [RoleStatus("query", "running")])


class Reply(NamedTuple):
    status: int
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def call(url, path, body=None, **headers):
    """POST if there is a body. One that is a dict or list is sent as JSON."""
    data = json.dumps(body).encode() if isinstance(body, dict | list) else body
    with closing(HTTPConnection(url.removeprefix("http://"), timeout=100)) as connection:
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("GET" if body is None else "POST", path, data, named)
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())


def samples_at(url):
    families = text_string_to_metric_families(call(url, "/metrics").body.decode())
    return [sample for family in families for sample in family.samples]


@contextmanager
def served(worker, certificate=None, **access):
    allowed = Access(**access)
    with (
        server.listen("127.0.0.1:0", allowed) as listener,
        server.serving(build_api(worker, allowed), listener, certificate),
    ):
        yield server.url_of(listener, certificate)
