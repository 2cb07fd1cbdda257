import runpy
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from crossbandit.service import store as stores
from crossbandit.service.app import application
from crossbandit.service.desk import Desk


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def start(tmp_path):
    """Start the application in this process. Starting again drops the last one as a crash would: with no snapshot."""
    with ExitStack() as stack:

        def start(token=None, model=None, keep=10**9, folder="state", url="https://bids.example", **settings):
            stack.close()
            store = stack.enter_context(stores.opened(tmp_path / folder, {"max_pending": 5000} | settings, model, keep))
            app = application(Desk(store, url), token)
            client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
            client.store, client.bidder, client.app = store, store.bidder, app
            return client

        yield start


@pytest.fixture(scope="session")
def benchmark():
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "service.py"))
