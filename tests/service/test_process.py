"""The real server, in its own process."""

import heapq
import random
import socket
import stat
from contextlib import suppress

import httpx
import pytest

from crossbandit.auctions.markets import market
from crossbandit.experiments.replays import replay
from crossbandit.service.journal import Reader


def exchange(client, values, prices):
    """The surplus earned. Each notice comes up to 200 auctions late, and one in ten comes twice."""
    rng, surplus = random.Random(0), 0.0
    notices = []
    for row, (value, price) in enumerate(zip(values, prices, strict=True)):
        if bid := client.post("/bid", {"value": value, "urls": True}):
            won = bid["price"] >= price
            surplus += (value - bid["price"]) * won
            macros = {"PRICE": bid["price"], "LOSS": 102, "MIN_TO_WIN": price}
            for url in (bid["nurl"], bid["burl"]) if won else (bid["lurl"],):
                for name, text in macros.items():
                    url = url.replace(f"${{AUCTION_{name}}}", str(text))
                for _ in range(1 + (rng.random() < 0.1)):
                    heapq.heappush(notices, (row + rng.randrange(200), url.removeprefix("http://localhost")))
        while notices and notices[0][0] <= row:
            client.send(rng.choice(["GET", "POST"]), heapq.heappop(notices)[1])
    return surplus


def test_kills_lose_no_acknowledged_outcome_and_count_none_twice(benchmark):
    found = benchmark.kills(3, longest=0.6)
    assert min(found.pop("acknowledged"), found.pop("resident MB")) > 0
    assert set(found.values()) == {0}, found


def test_an_exchange_with_late_and_repeated_notices_earns_what_a_replay_does(benchmark, tmp_path):
    log = market("smooth", 3000)
    direct = replay(log, ["auto"], tick=1, delay=100)
    with benchmark.serving(tmp_path, "--tick", "1", "--public-url", "http://localhost") as (_, client):
        surplus = exchange(client, log["value"].tolist(), log["price"].tolist())
    assert surplus == pytest.approx(direct.results[0].surplus, rel=0.03)


def test_a_server_with_a_token_keeps_its_secrets_and_stops_cleanly(benchmark, tmp_path, monkeypatch):
    token = "correct-horse-battery"
    monkeypatch.setenv("CROSSBANDIT_TOKEN", token)
    with benchmark.serving(tmp_path / "state") as (process, plain):
        with httpx.Client(base_url=f"http://127.0.0.1:{plain.port}", trust_env=False) as client:
            assert client.post("/bid", json={"value": 2}).status_code == 401
            bid = client.post("/bid", json={"value": 2, "urls": True}, auth=("", token)).json()
            assert token not in str(bid)
            assert client.get(bid["nurl"]).headers["crossbandit-status"] == "applied"
        with socket.create_connection(("127.0.0.1", plain.port), timeout=10) as endless, suppress(ConnectionError):
            endless.sendall(b"GET /win HTTP/1.1\r\nHost: localhost\r\nCookie: " + b"x" * 70_000)
            assert endless.recv(100).startswith(b"HTTP/1.1 400")
        for path in (tmp_path / "state", *(tmp_path / "state").iterdir()):
            assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO), path
        process.terminate()
        assert process.communicate(timeout=30)[1] == ""
    journal = Reader(tmp_path / "state")
    assert journal.snapshots[0].position == journal.end > 0
    journal.close()
