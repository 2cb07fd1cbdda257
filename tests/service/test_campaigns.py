"""Campaigns, exchanges and auction formats through HTTP."""

import pytest

pytestmark = pytest.mark.anyio
DAY = 86_400


async def buy(client, count, **asked):
    """Between the floor and --max-bid, each win costs 1."""
    bids = (await client.post("/bids", json=[{"value": 1e6, "floor": 1000} | asked] * count)).json()
    await client.post("/outcomes", json=[{"id": bid["id"], "won": True} for bid in bids if bid])


async def account(client, name):
    return (await client.get(f"/campaigns/{name}")).json()


async def test_a_campaign_spends_its_own_budget_each_day_from_its_own_midnight_across_crashes(start, clock):
    client, name = start(max_bid=1000), "shoes/東京 1"
    clock.now = 1_800_003_600  # 09:00 UTC
    daily = {"amount": 3, "seconds": DAY, "repeat": True, "start": "2027-01-01T00:00:00-05:00"}
    assert (await client.put(f"/campaigns/{name}", json=daily)).is_success
    assert (await client.put("/campaigns/free", json={"amount": None})).is_success
    spend = 0
    for hours, is_new_day in [(0, True), (19.9, False), (0.2, True), (1, False), (24, True)]:
        clock.now += 3600 * hours
        if is_new_day:
            before_today = spend
        await client.put(f"/campaigns/{name}", json=daily)  # sent again, it renews nothing
        await buy(client, 2, campaign="free")
        await buy(client, 50, campaign=name)
        client = start()
        totals = await account(client, name)
        spend = totals["spend"]
        assert 0 < spend - before_today == 3 - totals["budget_left"] <= 3
    every = (await client.get("/campaigns")).json()
    assert [(row["campaign"], row["spend"]) for row in every] == [(name, spend), ("free", 10)]
    assert every[0]["budget"] == daily | {"start": 1_798_779_600}


async def test_an_unknown_campaign_is_refused_and_a_bad_budget_makes_none(start):
    client = start()
    for budget in [{}, {"amount": 5}, {"amount": None, "seconds": 5}, {"amount": 5, "seconds": 5, "start": "2027"}]:
        assert (await client.put("/campaigns/c", json=budget)).status_code == 400
    assert (await client.put("/campaigns/", json={"amount": None})).status_code == 400
    assert (await client.get("/campaigns/c")).status_code == 404
    response = await client.post("/bid", json={"value": 2, "campaign": "c"})
    assert (response.status_code, "'c'" in response.text) == (400, True)
    assert (client.bidder.stats().auctions, client.bidder.campaigns) == (0, [])


async def test_a_second_price_win_is_booked_at_its_clearing_price_however_that_comes(start):
    client = start()
    asked = {"value": 5, "auction": "second-price", "urls": True}
    bids = (await client.post("/bids", json=[asked] * 4 + [asked | {"auction": None}])).json()
    assert [bid["price"] for bid in bids[:4]] == [5] * 4
    await client.post("/outcome", json={"id": bids[0]["id"], "won": True, "min_to_win": 1})
    await client.get(bids[1]["nurl"].replace("${AUCTION_PRICE}", "2"))
    await client.get(bids[4]["nurl"].replace("${AUCTION_PRICE}", "0.01"))  # a discount, and no clearing price
    assert client.bidder.stats().spend == pytest.approx(3.01 / 1000)
    await client.get(bids[1]["burl"])  # with no price, so the clearing price stands
    await client.get(bids[2]["burl"].replace("${AUCTION_PRICE}", "3"))
    await client.post("/outcomes", json=[{"id": bids[3]["id"], "won": True, "price": 4}])
    assert start().bidder.stats().spend == pytest.approx(10.01 / 1000)


async def test_a_seller_bids_between_its_cost_and_the_ceiling_in_plain_money(start):
    client = start(auction="procurement")
    assert (await client.post("/bid", json={"value": 90, "ceiling": 80})).status_code == 204
    assert (await client.post("/bid", json={"value": 90, "floor": 80})).status_code == 400
    bids = [(await client.post("/bid", json={"value": 90, "ceiling": 120})).json()]
    bids += (await client.post("/bids", json=[{"value": 90, "ceiling": 120}, {"value": 90}])).json()
    assert all(90 < bid["price"] <= 120 for bid in bids[:2])
    await client.post("/outcome", json={"id": bids[0]["id"], "won": True, "min_to_win": 125})
    assert start().bidder.stats().surplus == pytest.approx(bids[0]["price"] - 90)


async def test_max_bid_holds_and_may_change_at_a_restart(start):
    for most in (0.5, 0.2):
        bids = (await start(max_bid=most).post("/bids", json=[{"value": 50}] * 20)).json()
        assert 0 < max(bid["price"] for bid in bids if bid) <= most
