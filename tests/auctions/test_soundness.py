"""Each common mistake is refused with its cause, and logs that only look odd are not."""

import numpy as np
import pytest

import crossbandit as cb
from crossbandit.auctions.offline import soundness
from crossbandit.auctions.offline.logs import OwnLog
from crossbandit.auctions.ordering import joined

ROWS = 4000
RNG = np.random.default_rng(0)
VALUES, PRICES = RNG.lognormal(4.5, 0.4, ROWS).round(), RNG.lognormal(3.8, 0.5, ROWS).round()
BIDS, HALF = np.floor(VALUES * RNG.uniform(0.3, 0.9, ROWS)), RNG.random(ROWS) < 0.5
WON = BIDS >= PRICES


def log(rows=slice(None), **changes):
    columns = {"value": VALUES, "bid": BIDS, "won": WON} | changes
    return {name: np.broadcast_to(column, ROWS)[rows] for name, column in columns.items()}


def against(prices, bids=BIDS, **changes):
    return log(**{"bid": bids, "won": bids >= prices, "min_to_win": prices} | changes)


def on_wins(amounts):
    return log(min_to_win=np.where(WON, amounts, np.nan))


def check(columns, trust=(), **options):
    own = OwnLog(columns, 1, **options)
    soundness.check(own, joined(list(own.in_order())), trust)


MISTAKES = {
    "grouped by outcome.*--time": ("order", log(np.argsort(WON), min_to_win=PRICES), {}),
    "sorted by value": ("order", log(np.argsort(-VALUES)), {}),
    "grouped by exchange": ("order", log(exchange=np.arange(ROWS) // 1000), {}),
    "has no losses": ("outcomes", log(WON), {}),
    "has no wins": ("outcomes", log(~WON, min_to_win=PRICES), {}),
    "almost no losses": ("outcomes", log(WON | (np.arange(ROWS) < 5), min_to_win=PRICES), {}),
    "last 10% of the bids all lost": ("gaps", log(won=WON & (np.arange(ROWS) < 3600)), {}),
    "price paid": ("minimums", on_wins(BIDS), {}),
    "mostly equals the bid": ("minimums", on_wins(np.where(HALF, BIDS, PRICES)), {}),
    "on the exchange 'b'": (
        "minimums",
        on_wins(np.where(HALF, 1, PRICES)) | {"exchange": np.where(HALF, "b", "a")},
        {},
    ),
    "--zero unknown": ("minimums", on_wins(HALF * PRICES), {}),
    "no win was close": ("minimums", on_wins(PRICES / 1000), {}),
    "every bid is above its value": ("units", log(value=VALUES / 1000), {}),
    "different units": ("units", log(value=VALUES * 100), {}),
    "lower bids win more often.*--auction procurement": ("direction", log(won=~WON), {}),
    "higher bids win more often": ("direction", log(value=5), {"auction": "procurement"}),
    "'cost' gives away the outcome": ("features", log(cost=BIDS * WON), {"features": ["cost"]}),
    "'rival' gives away the price": ("features", against(PRICES, rival=PRICES), {"features": ["rival"]}),
    "not a fair sample": ("contradictions", log(min_to_win=PRICES * (WON | HALF)), {"skip_contradictions": True}),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named_and_can_be_overruled(cause):
    name, columns, options = MISTAKES[cause]
    with pytest.raises(cb.InputError, match=f"{cause}.*--trust {name}$"):
        check(columns, **options)
    check(columns, [name], **options)


DEAR = np.where(HALF, 4 * PRICES, PRICES / 3).round()
SOUND = {
    "wins and losses": (log(), {}),
    "grouped by outcome, with times": (log(np.argsort(WON), time=np.arange(ROWS) // 500), {}),
    "always wins by far": (against(np.minimum(PRICES // 10 + 1, BIDS // 2)), {}),
    "often no rival": (against(HALF * PRICES), {}),
    "bids on a point mass": (against(np.where(HALF, 50, PRICES), np.minimum(VALUES - 1, 50)), {}),
    "bids the whole value": (against(PRICES, VALUES), {}),
    "prices outgrow values": (log(bid=VALUES // 2, won=PRICES * (VALUES / 90) ** 2 <= VALUES // 2), {}),
    "bids more where it is dear": (
        log(value=200, site=HALF, bid=(bids := np.where(HALF, 120, 30) + BIDS % 7), won=bids >= DEAR),
        {"features": ["site"]},
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_log_passes(name):
    columns, options = SOUND[name]
    check(columns, **options)


def test_zero_on_a_loss_names_the_option_that_reads_it():
    columns = log(min_to_win=PRICES * WON)
    with pytest.raises(cb.InputError, match=r"minimum to win was 0.*--zero unknown"):
        check(columns)
    check(columns, zero="unknown")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"trust": ["me"]}, "no check 'me'"),
        ({"features": ["Won"]}, "not known before a bid"),
        ({"propensity": "value", "value": "bid", "bid": "p"}, "a propensity is the probability"),
        ({"ceiling": "p"}, "goes with --auction procurement"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(cb.InputError, match=cause):
        cb.fit(log(p=3), 1, **options)
