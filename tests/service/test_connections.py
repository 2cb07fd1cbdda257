"""Slow, silent and departing clients, over loopback sockets to a server in this process."""

import asyncio
import os
import time
from contextlib import suppress

import pytest
import uvicorn

from crossbandit.service import connections, forking, monitoring, server

pytestmark = pytest.mark.anyio
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture
async def connect(start):
    listener, writers = server.listen("127.0.0.1", 0), []
    config = uvicorn.Config(start().app, http=connections.Connection, lifespan="off", log_config=None)
    config.load()
    state = uvicorn.server.ServerState()
    serving = await asyncio.get_running_loop().create_server(
        lambda: connections.Connection(config, state, {}), sock=listener
    )

    async def connect(first=b""):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(first)
        writers.append(writer)
        return reader, writer

    async with asyncio.timeout(60):
        yield connect
    for writer in writers:
        writer.close()
    serving.close()
    await asyncio.gather(*state.tasks)


async def dropped(reader):
    with suppress(ConnectionError):
        await reader.read()
    return True


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"GET /hea",
        b"POST /bid HTTP/1.1\r\nHost: localhost\r\nContent-Length: 20\r\n\r\n{",
        b"POST /win HTTP/1.1\r\nHost: localhost\r\nContent-Length: 20\r\n\r\n{",
        HEALTH + b"GET /hea",
    ],
)
async def test_a_client_that_stalls_or_trickles_is_dropped(connect, monkeypatch, sent):
    monkeypatch.setattr(connections.Connection, "tick", 0.002)
    monkeypatch.setattr(connections, "IDLE_SECONDS", 10**9)
    assert await dropped((await connect(sent))[0])


async def test_stalled_clients_give_way_to_new_ones_before_idle_ones_do(connect, monkeypatch):
    monkeypatch.setattr(connections.Connection, "most", 30)
    monkeypatch.setattr(connections.Connection, "tick", 1000)
    idle, again = await connect(HEALTH)
    await idle.readuntil(b"}")
    first, *_ = [await connect(b"GET /") for _ in range(100)]
    assert b"200 OK" in await (await connect(HEALTH))[0].readuntil(b"}")
    again.write(HEALTH)
    assert b"200 OK" in await idle.readuntil(b"}")
    assert await dropped(first[0])


@pytest.mark.parametrize("before", [b"", HEALTH])
@pytest.mark.parametrize(("size", "ending", "status"), [(60, 2, b"200"), (70, 2, b"400"), (700, 0, b"400")])
async def test_the_limit_on_a_head_holds_however_it_is_sent(connect, before, size, ending, status):
    reader, writer = await connect(before)
    if before:
        await reader.readuntil(b"}")
    writer.write(b"GET /health HTTP/1.1\r\nHost: localhost\r\nCookie: " + b"x" * size * 1000 + b"\r\n" * ending)
    with suppress(ConnectionError):  # a reset can overtake the reply
        assert (await reader.readline()).split()[1] == status
        return
    assert not ending


async def test_an_abandoned_page_is_not_drawn_and_the_model_waits_for_none(connect, monkeypatch):
    begun = []

    def endless(_):
        begun.append(True)
        return lambda: time.sleep(600)

    async def page():
        _, writer = await connect(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        await (await connect(HEALTH))[0].readuntil(b"}")
        return writer

    monkeypatch.setattr(monitoring, "page", endless)
    drawing, *waiting = [await page() for _ in range(5)]
    assert b"200 OK" in await (await connect(b"GET /model HTTP/1.1\r\nHost: localhost\r\n\r\n"))[0].readline()
    for writer in waiting:
        writer.close()
    await page()
    assert len(begun) == 1
    drawing.close()
    while len(begun) < 2:
        await asyncio.sleep(0.01)


async def test_a_child_closes_the_servers_files_whatever_the_system_says_their_limit_is(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "sysconf", lambda name: 2**63 - 1)
    with (tmp_path / "held").open("w") as held, pytest.raises(OSError, match="Bad file descriptor"):
        await forking.Child(lambda: bytes(os.fstat(held.fileno()).st_size)).output()
