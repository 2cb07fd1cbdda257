import itertools
import re
from urllib.parse import quote

import numpy as np
import pytest

from crossbandit import InputError
from crossbandit.service import openrtb

pytestmark = pytest.mark.anyio
read = openrtb.Dialects().read


async def bid_of(client, price):
    """With a holdout of 1, the bid is the baseline."""
    return (await client.post("/bid", json={"value": 5, "floor": 0.5, "baseline": price, "urls": True})).json()


async def notify(client, url, method="GET", **macros):
    for name, text in macros.items():
        url = url.replace(f"${{AUCTION_{name}}}", str(text))
    response = await client.request(method, url)
    assert (response.status_code, response.content) == (204, b"")
    return response.headers["crossbandit-status"]


def last_heard(client):
    *_, event = client.store.journal.latest(1)
    return event.won, event.minimum


@pytest.mark.parametrize("method", ["GET", "POST"])
async def test_the_first_price_example_of_the_specification(start, method):
    client = start(holdout=1)
    winner, second, third, invalid = [await bid_of(client, price) for price in (1.0, 0.9, 0.8, 0.7)]
    for url, macros, heard in [
        (winner["nurl"], {"PRICE": "1.00", "MIN_TO_WIN": "0.90"}, (True, 0.9)),
        (second["lurl"], {"LOSS": 102, "MIN_TO_WIN": "1.00"}, (False, 1.0)),
        (third["lurl"], {"LOSS": 100, "MIN_TO_WIN": "1.00"}, (False, 1.0)),
        (invalid["lurl"], {"LOSS": 3, "MIN_TO_WIN": ""}, (None, None)),
    ]:
        assert url.startswith("https://bids.example/")
        assert await notify(client, url, method, **macros) == "applied"
        assert last_heard(client) == heard
        assert await notify(client, url, method, **macros) == "duplicate"
    stats = client.bidder.stats()
    assert (stats.spend, stats.pending, client.bidder.lessons) == (0.001, 0, 3)


def test_only_reasons_about_price_are_losses():
    reasons = [*range(11), *range(100, 105), *range(200, 216), 500, 1000]
    said = {reason: read("loss", f"reason={reason}").won for reason in reasons}
    assert said == dict.fromkeys(reasons) | {0: True, 100: False, 101: False, 102: False}
    assert read("loss", "reason=104&min_to_win=2").minimum is None
    assert read("loss", "reason=${AUCTION_LOSS}").won is False


async def test_a_loss_to_a_deal_counts_only_with_a_minimum_that_explains_it(start):
    client = start(holdout=1)
    for minimum, heard in [(3, (False, 3)), ("", (None, None)), (1, (None, None))]:
        await notify(client, (await bid_of(client, 2.0))["lurl"], LOSS=103, MIN_TO_WIN=minimum)
        assert last_heard(client) == heard


async def test_each_exchange_gets_its_own_macro_and_unexpanded_ones_are_counted(start):
    client = start(macros=["AUCTION_MINIMUM_BID_TO_WIN", "east=${MIN_BID_TO_WIN}"])
    asked = [{"value": 2, "urls": True, "exchange": name} for name in ("east", "west")]
    east, west = (await client.post("/bids", json=asked)).json()
    assert east["lurl"].endswith("=${MIN_BID_TO_WIN}")
    assert west["nurl"].endswith("=${AUCTION_MINIMUM_BID_TO_WIN}")
    await notify(client, east["lurl"], LOSS=102)
    await notify(client, west["burl"], PRICE=0.01)
    counted = re.findall(r'cause="(\w+)"} [^0]', (await client.get("/metrics")).text)
    assert counted == ["unexpanded_min_to_win"]
    with pytest.raises(InputError, match="min-to-win-macro"):
        openrtb.Dialects(["east="])


@pytest.mark.parametrize("ampersand", ["&amp;", "&amp;amp;", "&amp%3B"])
async def test_an_escaped_query_is_read_and_counted_and_its_test_render_books_nothing(start, ampersand):
    client = start(holdout=1)
    url = (await bid_of(client, 2.0))["burl"].replace("&", ampersand)
    assert await notify(client, url, PRICE="AUDIT") == "ignored"
    assert client.bidder.stats().spend == 0
    await notify(client, url, PRICE=1.5)
    assert client.bidder.stats().spend == 0.0015
    assert '{cause="escaped_query"} 2.0' in (await client.get("/metrics")).text


@pytest.mark.parametrize(
    ("announced", "claimed", "impressions"),
    [(20, 14.2, 14.2), (14.2, 14.2, 14.2), (20, "", 20), (20, 0, 20), (20, 1e9, 20), (None, 0.5, 0.5), (None, 9, 1)],
)
async def test_the_multiplier_of_the_request_is_reserved_and_caps_the_notices(start, announced, claimed, impressions):
    client = start(holdout=1)
    bid = (await client.post("/bid", json={"value": 5, "baseline": 2, "multiplier": announced, "urls": True})).json()
    assert (len(bid["id"]) <= 64, client.bidder.stats().reserved) == (True, 0.002 * (announced or 1))
    await notify(client, bid["burl"], PRICE=2, MULTIPLIER=claimed)
    assert start().bidder.stats().spend == pytest.approx(0.002 * impressions)


async def test_with_the_token_a_bill_is_booked_in_full_and_a_price_is_no_bill(start):
    client = start(holdout=1)
    bids = [await bid_of(client, 2.0) for _ in range(40)]
    await client.post("/outcome", json={"id": bids[0]["id"], "won": True, "billed": True, "price": 3, "multiplier": 4})
    await client.post("/outcomes", json=[{"id": bid["id"], "won": True, "price": 1.5} for bid in bids[1:20]])
    await client.post("/outcomes", json=[{"id": bid["id"], "won": True} for bid in bids[20:]])
    bidder = start().bidder
    assert bidder.stats().spend == pytest.approx((12 + 19 * 1.5 + 20 * 2) / 1000)
    assert not bidder.exchange_stats()[""].bills


@pytest.mark.parametrize(
    ("with_token", "without", "paid"),
    [
        ([{"won": False}], [("burl", 2), ("nurl", 2)], 0),
        ([{"won": True, "price": 1.5}], [("burl", 0.01), ("burl", 2), ("lurl", "")], 1.5),
        ([{"won": True, "price": 1.5, "billed": True}, {"won": True, "price": 1.8}], [("nurl", 2)], 1.5),
        ([], [("burl", 1.5), ("burl", 0.01), ("nurl", 0.01), ("lurl", "")], 1.5),
        ([], [("burl", 0), ("nurl", 0)], 2),
        ([], [("nurl", 1.5), ("nurl", 0.01)], 1.5),
    ],
)
async def test_in_any_order_a_notice_url_neither_overrides_the_caller_nor_lowers_a_bill(
    start, with_token, without, paid
):
    client = start(holdout=1)
    for order in itertools.permutations([*with_token, *without]):
        bid = await bid_of(client, 2.0)
        for notice in order:
            if isinstance(notice, dict):
                await client.post("/outcome", json={"id": bid["id"]} | notice)
            else:
                await notify(client, bid[notice[0]], PRICE=notice[1], LOSS=102)
        assert np.nansum(client.bidder.held(-1).paid) == paid, order
    assert start().bidder.stats() == client.bidder.stats()


async def test_each_url_of_an_exchange_may_have_its_own_macro(start):
    client = start(macros=["turbine:lurl=AUCTION_PRICE", ":nurl=RUNNER_UP"], holdout=1)
    asked = [{"value": 5, "baseline": 2, "urls": True, "exchange": name} for name in ("turbine", "west")]
    turbine, west = (await client.post("/bids", json=asked)).json()
    macros = [bid[url].rpartition("min_to_win=")[2] for bid in (turbine, west) for url in ("nurl", "lurl")]
    assert macros == ["${RUNNER_UP}", "${AUCTION_PRICE}", "${RUNNER_UP}", "${AUCTION_MIN_TO_WIN}"]
    await notify(client, turbine["lurl"], LOSS=102, PRICE=3)
    assert last_heard(client) == (False, 3)


def test_an_encrypted_price_is_no_fault():
    for text in ("WmFrZQ==", "YWJjMTIzZGVmNDU2Z2hpN7fhCuPemCce_6msaw", "3F2A9C0B11D7E648", quote("ab+/cd90=")):
        assert read("billing", f"price={text}").oddities == ["encrypted_price"]
    assert read("billing", "price=1,5").oddities == ["garbled"]


async def test_a_win_that_fails_to_load_is_released_where_bills_come(start):
    client = start(holdout=1)
    for _ in range(20):
        await notify(client, (await bid_of(client, 2.0))["burl"], PRICE=2)
    failed = await bid_of(client, 2.0)
    await notify(client, failed["nurl"], PRICE=2)
    assert client.bidder.stats().reserved == 0.002
    assert await notify(client, failed["lurl"], LOSS=502) == "corrected"
    assert (client.bidder.stats().reserved, client.bidder.stats().wins) == (0, 20)


@pytest.mark.parametrize(
    "text", ["", "${AUCTION_PRICE}", quote("${AUCTION_PRICE}"), "nan", "inf", "-1", "1,5", "1_0", "٣", "WmFrZQ=="]
)
async def test_what_is_not_a_number_is_never_a_price(start, text):
    client = start(holdout=1)
    bid = await bid_of(client, 2.0)
    assert await notify(client, bid["burl"], PRICE=quote(text)) == "applied"
    await notify(client, bid["nurl"], MIN_TO_WIN=quote(text))
    assert last_heard(client) == (True, None)
    assert client.bidder.stats().spend == 0.002


async def test_a_test_render_and_a_link_check_change_nothing(start):
    client = start(holdout=1)
    bid = await bid_of(client, 2.0)
    before = client.bidder.stats()
    for url in (bid["nurl"], bid["burl"], bid["lurl"]):
        assert await notify(client, url, PRICE="AUDIT", LOSS="AUDIT") == "ignored"
        assert (await client.head(url)).status_code == 405
    assert client.bidder.stats() == before


async def test_a_win_overrides_a_loss_and_billing_sets_the_price_in_any_order(start):
    client = start(holdout=1)
    bid = await bid_of(client, 2.0)
    assert await notify(client, bid["lurl"], LOSS=102) == "applied"
    assert await notify(client, bid["nurl"], PRICE=2) == "corrected"
    assert await notify(client, bid["burl"], PRICE=1.5) == "applied"
    for url in (bid["lurl"], bid["nurl"], bid["burl"]):
        assert await notify(client, url, LOSS=102) == "duplicate"
    assert (client.bidder.stats().wins, client.bidder.stats().spend) == (1, pytest.approx(0.0015))


async def test_impossible_amounts_are_dropped_and_counted_but_the_outcome_stands(start):
    client = start(holdout=1)
    won, lost, billed = [await bid_of(client, 2.0) for _ in range(3)]
    assert await notify(client, won["nurl"], MIN_TO_WIN=3) == "applied"
    assert last_heard(client) == (True, None)
    assert await notify(client, lost["lurl"], LOSS=102, MIN_TO_WIN=0) == "applied"
    assert last_heard(client) == (False, None)
    await notify(client, billed["burl"], PRICE=2_000_000)
    assert client.bidder.stats().spend == 0.004
    metrics = (await client.get("/metrics")).text
    assert '{cause="impossible_minimum"} 2.0' in metrics
    assert '{cause="billed_above_bid"} 1.0' in metrics


async def test_an_altered_id_or_another_servers_changes_nothing(start):
    foreign = (await bid_of(start(folder="other"), 2.0))["id"]
    client = start()
    good = (await bid_of(client, 2.0))["id"]
    before = client.bidder.stats()
    altered = [good[:at] + "01"[good[at] == "0"] + good[at + 1 :] for at in range(len(good))]
    for bad in [*altered, foreign, good[:-1], good + "0", good.upper(), good[:32], "", "\0é"]:
        assert (await client.get("/win", params={"id": bad})).status_code == 404
    assert client.bidder.stats() == before


async def test_urls_need_a_known_address(start):
    response = await start(url=None).post("/bid", json={"value": 2, "urls": True})
    assert (response.status_code, "--public-url" in response.text) == (400, True)
