import runpy
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from crossbandit.service import recovery
from crossbandit.service.app import application
from crossbandit.service.handlers import Handlers
from crossbandit.service.openrtb import Dialects


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def start(tmp_path):
    """Start the application in this process. Starting again drops the last one as a crash would: with no snapshot."""
    with ExitStack() as stack:

        def start(
            token=None, model=None, keep=10**9, folder="state", url="https://bids.example", macros=(), **settings
        ):
            salvage = settings.pop("salvage", False)
            stack.close()
            settings = settings if folder == "old" else {"max_pending": 5000} | settings
            store = stack.enter_context(recovery.opened(tmp_path / folder, settings, model, keep, salvage=salvage))
            app = application(Handlers(store, url, Dialects(macros)), token)
            client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
            client.store, client.bidder, client.app = store, store.bidder, app
            return client

        yield start


@pytest.fixture(scope="session")
def benchmark():
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "service.py"))


@pytest.fixture
def clock(monkeypatch):
    """The server's time, which stands still until a test sets `now`."""
    clock = SimpleNamespace(now=1_800_000_000.0)
    for module in ("handlers", "recovery", "store"):
        monkeypatch.setattr(f"crossbandit.service.{module}.time", lambda: clock.now)
    return clock
