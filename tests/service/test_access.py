import pytest

from crossbandit import InputError
from crossbandit.service import server

pytestmark = pytest.mark.anyio
TOKEN = "0123456789abcdef"


async def test_every_route_but_health_and_notices_needs_the_token(start):
    client = start(token=TOKEN.encode())
    wrong = [{}, *({"authorization": text} for text in (f"Bearer {TOKEN}0", "Bearer", TOKEN, "Basic a", b"Basic \xff"))]
    for headers in wrong:
        asked = {route.path: await client.get(route.path, headers=headers) for route in client.app.routes}
        assert {path for path in asked if asked[path].status_code != 401} == {"/health", "/win", "/billing", "/loss"}
    assert (await client.get("/metrics", params={"token": TOKEN})).status_code == 401
    assert (await client.get("/metrics", headers={"authorization": f"bearer {TOKEN}", "host": "a.example"})).is_success
    assert (await client.get("/metrics", auth=("anyone", TOKEN))).is_success
    from_a_page = await client.post("/bid", json={"value": 2}, auth=("", TOKEN), headers={"origin": "null"})
    assert from_a_page.status_code == 403


async def test_without_a_token_pages_and_proxies_are_refused(start):
    client = start()
    for name, text in [
        ("origin", "https://a.example"),
        ("host", "a.example:8000"),
        ("host", "localhost.a.example"),
        ("host", "["),
        ("x-forwarded-for", "192.0.2.1"),
    ]:
        assert (await client.post("/bid", json={"value": 2}, headers={name: text})).status_code == 403
    assert client.bidder.stats().auctions == 0
    for host in ("LOCALHOST:8000", "127.0.0.1", "[::1]:80"):
        assert (await client.post("/bid", json={"value": 2}, headers={"host": host})).is_success


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"host": "0.0.0.0"}, "needs a token"),
        ({"host": "::"}, "needs a token"),
        ({"host": ""}, "needs a token"),
        ({"public_url": "https://bids.example"}, "needs a token"),
        ({"public_url": "bids.example", "token": TOKEN.encode()}, "must be like"),
        ({"token": b""}, "at least 16"),
    ],
)
def test_an_exposed_server_does_not_start_without_a_good_token(tmp_path, given, cause):
    usual = {"host": "127.0.0.1", "port": 0, "public_url": None, "token": None, "model": None, "keep": 1}
    usual |= {"salvage": False, "dialects": None}
    with pytest.raises(InputError, match=cause):
        server.serve(tmp_path / "state", **usual | given, settings={"tick": -1})
    assert not (tmp_path / "state").exists()
