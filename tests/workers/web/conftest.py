import pytest

from tests.support.web import FolderWorker, served, shop, visits


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    return shop(tmp_path_factory.mktemp("shop"), visits(40_000))


@pytest.fixture
def worker(client):
    return FolderWorker(client)


@pytest.fixture
def url(worker):
    with served(worker) as address:
        yield address
