import json
import random

import pytest

from crossbandit import Bidder

pytestmark = pytest.mark.anyio


async def post(client, path, message):
    response = await client.post(path, json=message)
    assert response.is_success, response.text
    return response.json() if response.content else None


async def test_the_service_bids_and_learns_exactly_as_a_bidder_does(start, clock):
    client, twin, rng = start(), Bidder(price_per=1000), random.Random(0)
    for _ in range(150):
        auctions = [
            {"value": rng.uniform(0, 5), "floor": rng.choice([0, 1]), "segment": rng.choice([None, "a", ["a", "b"]])}
            | {"baseline": rng.choice([None, 1.0]), "exchange": rng.choice([None, "east"])}
            | {"features": rng.choice([None, {"hour": 14, "view": 0.5, "site": "a", "app": True, "size": None}])}
            for _ in range(rng.choice([1, 4]))
        ]
        single = len(auctions) == 1
        bids = [await post(client, "/bid", auctions[0])] if single else await post(client, "/bids", auctions)
        own = [twin.bid(**auction, now=clock.now) for auction in auctions]
        assert [bid and bid["price"] for bid in bids] == [bid and bid.price for bid in own]
        outcomes = [{"id": bid["id"], "won": bid["price"] >= 1.3, "min_to_win": 1.3} for bid in bids if bid]
        if single and outcomes:
            receipts = [await post(client, "/outcome", outcomes[0])]
        else:
            receipts = await post(client, "/outcomes", outcomes)
        assert receipts == [{"status": twin.observe(bid, bid.price >= 1.3, 1.3)} for bid in own if bid]
    assert client.bidder.stats() == twin.stats()
    assert twin.stats().gain is not None


async def test_no_bid_is_204_and_an_id_fits_in_64_bytes(start):
    client = start()
    assert (await client.post("/bid", json={"value": 1, "floor": 2})).status_code == 204
    bid = await post(client, "/bid", {"value": 2, "floor": None})
    assert set(bid) == {"id", "price"}
    assert len(bid["id"].encode()) <= 64
    assert await post(client, "/bids", []) == []


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/bid", b"", 400, "truncated"),
        ("/bid", b"{}", 400, "value"),
        ("/bid", b'{"value": "2"}', 400, "value"),
        ("/bid", b'{"value": -1}', 400, "value"),
        ("/bid", b'{"value": NaN}', 400, "malformed"),
        ("/bid", b'{"value": 1e300, "segment": "new"}', 400, "value"),
        ("/bid", b'{"value": 1e999}', 400, "range"),
        ("/bid", b'{"value": 2, "baseline": 1e300}', 400, "baseline"),
        ("/bid", b'{"value": 2, "bidfloor": 1}', 400, "bidfloor"),
        ("/bid", b'{"value": 2, "segment": "\xff"}', 400, "JSON"),
        ("/bid", b'{"value": 2, "segment": [[]]}', 400, "segment"),
        ("/bid", b'{"value": 2, "segment": "%s"}' % (b"x" * 513), 400, "512 characters"),
        ("/bid", b'{"value": 2, "features": {"size": [300, 250]}}', 400, "'size'"),
        ("/bid", b'{"value": 2, "features": {"view": 1e999}}', 400, "'view'"),
        ("/bid", b'{"value": 2, "features": ["a"]}', 400, "features"),
        ("/bid", b'{"value": 2, "features": {"a": %s}}' % (b"[" * 10**5), 400, "JSON"),
        ("/bid", b'{"value": 2, "auction": "procurement"}', 400, "procurement"),
        ("/bid", b'{"value": 2, "ceiling": 3}', 400, "ceiling"),
        ("/outcome", b'{"id": "1", "won": false, "price": 1}', 400, "min_to_win"),
        ("/bids", json.dumps([{"value": 2}] * 10_001).encode(), 400, "10000"),
        ("/bids", b" " * (4 * 2**20 + 1), 413, "4 MiB"),
        ("/outcome", b'{"id": "1"}', 400, "won"),
        ("/health", b"", 405, "GET"),
        ("/nowhere", b"", 404, "Not Found"),
    ],
    ids=lambda part: str(part)[:40],
)
async def test_bad_input_is_refused_by_name_and_changes_nothing(start, path, body, status, cause):
    client = start()
    before = client.bidder.stats(), client.store.journal.end
    response = await client.post(path, content=body)
    assert response.status_code == status
    assert cause in response.json()["error"]
    assert (client.bidder.stats(), client.store.journal.end) == before


async def test_a_bad_row_of_bids_gets_an_error_in_its_place(start):
    client, bad = (
        start(),
        {
            "value": {"value": 1e300, "segment": "new"},
            "baseline": {"value": 2, "baseline": 1e300},
            "'geo'": {"value": 2, "features": {"geo": {}}},
            "'url'": {"value": 2, "features": {"url": "x" * 5000}},
            "no campaign 'c'": {"value": 2, "campaign": "c", "exchange": "unheard of"},
            "bidfloor": {"value": 2, "bidfloor": 1},
            "ceiling": {"value": 2, "ceiling": 3},
            "multiplier": {"value": 2, "multiplier": 0},
            "Expected `object`": 7,
        },
    )
    first, *errors, none, last = await post(client, "/bids", [{"value": 2}, *bad.values(), {"value": 0}, {"value": 3}])
    assert [cause for cause, answer in zip(bad, errors, strict=True) if cause not in answer["error"]] == []
    assert (none, start().bidder.held().price.tolist()) == (None, [first["price"], last["price"]])
    assert client.bidder.exchanges == []


async def test_a_bad_row_of_outcomes_leaves_no_other_unbooked(start):
    client = start()
    bids = await post(client, "/bids", [{"value": 2}] * 3)
    win = {"id": bids[1]["id"], "won": True}
    bad = {
        "min_to_win 9.0 contradicts": win | {"min_to_win": 9},
        "never issued": win | {"id": "é"},
        "price must be": win | {"price": 1e300},
        "min_to_win": win | {"won": False, "price": 1},
        "only a win": win | {"won": False, "billed": True},
        "won": {"id": bids[1]["id"]},
    }
    rows = [win | {"id": bids[2]["id"]}, *bad.values(), win | {"id": bids[0]["id"]}]
    first, *errors, last = await post(client, "/outcomes", rows)
    assert [cause for cause, answer in zip(bad, errors, strict=True) if cause not in answer["error"]] == []
    assert first == last == {"status": "applied"}
    assert "crossbandit_refused_rows_total 6.0" in (await client.get("/metrics")).text
    assert start().bidder.stats().spend == pytest.approx((bids[0]["price"] + bids[2]["price"]) / 1000)


@pytest.mark.parametrize("row", [b'{"value": NaN}', rb'{"value": 2, "segment": "\ud83d"}', b'{"segment": "\xff"}'])
async def test_a_row_that_is_not_strict_json_fails_alone(start, row):
    refusal, offer = (await start().post("/bids", content=b'[%b, {"value": 2}]' % row)).json()
    assert "NaN" in refusal["error"]
    assert offer["price"] > 0


async def test_a_win_is_booked_once_after_its_bid_was_pushed_out(start):
    client = start(max_pending=2)
    oldest, *_ = await post(client, "/bids", [{"value": 2}] * 5)
    for _ in range(2):
        assert await post(client, "/outcome", {"id": oldest["id"], "won": True}) == {"status": "expired"}
    assert client.bidder.stats().spend == oldest["price"] / 1000


async def test_an_integer_too_long_for_the_journal_is_still_a_feature(start):
    client, asked = start(), {"value": 2, "features": {"user": 10**30}}
    await post(client, "/bid", asked)
    await post(client, "/bids", [asked, {"value": 2}])
    assert start().bidder.held(-3).keys().tolist() == client.bidder.held(-3).keys().tolist()


async def test_the_description_has_every_route_and_no_dangling_reference(start):
    client = start()
    response = await client.get("/openapi.json")
    assert set(response.json()["paths"]) == {route.path_format for route in client.app.routes}
    referred = {part.split('"')[0] for part in response.text.split("#/components/schemas/")[1:]}
    assert referred == set(response.json()["components"]["schemas"])
