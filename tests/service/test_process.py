"""The real server, in its own process."""

import socket
import stat
from contextlib import suppress

import httpx
import pytest

from crossbandit.auctions.markets import market
from crossbandit.experiments.replays import replay
from crossbandit.service.journal import Reader


def test_kills_lose_no_acknowledged_outcome_and_count_none_twice(benchmark):
    found = benchmark.kills(3, longest=0.6)
    assert min(found.pop("acknowledged"), found.pop("resident MB")) > 0
    assert set(found.values()) == {0}, found


def test_an_exchange_with_late_and_repeated_notices_earns_what_a_replay_does(benchmark, tmp_path):
    log = market("smooth", 3000)
    direct = replay(log, ["auto"], tick=1, delay=100)
    with benchmark.serving(tmp_path, "--tick", "1", "--public-url", "http://localhost") as (_, client):
        surplus = benchmark.exchange(client, log["value"].tolist(), log["price"].tolist(), tells_minimum=True)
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
            endless.sendall(b"GET /win HTTP/1.1\r\nCookie: " + b"x" * 70_000)
            assert endless.recv(100).startswith(b"HTTP/1.1 400")
        for path in (tmp_path / "state", *(tmp_path / "state").iterdir()):
            assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO), path
        process.terminate()
        assert process.communicate(timeout=30)[1] == ""
    journal = Reader(tmp_path / "state")
    assert journal.snapshots[0].position == journal.end > 0
    journal.close()
