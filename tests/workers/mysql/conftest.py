from contextlib import ExitStack, closing
from types import SimpleNamespace

import pymysql
import pytest

from sketchwood.schemas.pipeline import parse_pipeline
from sketchwood.workers.mysql.server import add_mysql
from sketchwood.workers.web import server
from sketchwood.workers.web.access import Access
from sketchwood.workers.web.app import build_api
from tests.support.engine import batch_of, ingest
from tests.support.mysql import SHOP, TOKEN, visits
from tests.support.web import FolderWorker


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    rows = visits()
    batch = batch_of(rows.drop_columns("ts"), rows["ts"].cast("int64").to_numpy())
    return ingest(parse_pipeline(SHOP), tmp_path_factory.mktemp("shop"), {"visits": batch}, partitions=2)


@pytest.fixture
def serve(client):
    def serve(token=TOKEN, certificate=None):
        access = Access(token)
        app = build_api(FolderWorker(client), access)
        http, mysql = (stack.enter_context(server.listen("127.0.0.1:0", access)) for _ in range(2))
        add_mysql(app, mysql, access, certificate)
        stack.enter_context(server.serving(app, http, certificate))
        return SimpleNamespace(url=server.url_of(http), port=mysql.getsockname()[1])

    with ExitStack() as stack:
        yield serve


@pytest.fixture
def worker(serve):
    return serve()


@pytest.fixture
def cursor(worker):
    with closing(
        pymysql.connect(host="127.0.0.1", port=worker.port, user="ann", password=TOKEN)
    ) as connection:
        yield connection.cursor()
