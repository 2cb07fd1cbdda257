"""The bidder's speed from Python, in batches and on the command line, beside a peer or a floor. `speed.py` runs it."""

import itertools
import tempfile
from collections import deque
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import gittins
import numpy as np
import pyarrow as pa
import streaming
from feature_bidders import PEERS
from feature_peers import run_peer
from learners import RIVER, river_round, timed, write

import crossbandit as cb
from crossbandit.auctions.logs import PriceLog
from crossbandit.auctions.markets import market
from crossbandit.auctions.policies import NAMES
from crossbandit.auctions.replay.loop import play, replay_bidder
from crossbandit.auctions.replay.rules import Rules
from crossbandit.auctions.ticks import tick_of

SEED = 200  # of markets that nothing was tuned to
ARMS = 20


# Values of each feature, much as in display advertising. The LightGBM peer looks for these names.
FEATURES = {"exchange": 3, "domain": 3000, "slot": 5000, "size": 14, "visibility": 4, "format": 3, "region": 35}
FEATURES |= {"city": 370, "hour": 24, "browser": 26, "campaign": 5}


def rows(quick):
    """(what was timed, our seconds, the peer or floor, its seconds)"""
    yield from without_features()
    yield from with_features()
    yield from distinct_values()
    yield from campaigns()
    yield from quantities()
    with tempfile.TemporaryDirectory() as folder:
        yield from models(Path(folder))
        yield from command_line(Path(folder), (1000, 10**5) if quick else (1000, 10**5, 10**6))


def gittins_round():
    state, clock = gittins.create(bits=12, horizon=10.0), itertools.count()
    arms, context = [(str(arm), {}) for arm in range(ARMS)], {"band": "3"}

    def play():
        now = float(next(clock))
        gittins.learn(state, gittins.decide(state, context, arms, now, "").decision_id, 0.5, now)

    return play


def beside_peers(call, rounds=1, repeat=25):
    """Our time for a round, and the name and time of the faster peer."""
    ours, *peers = timed(call, river_round(ARMS), gittins_round(), repeat=repeat)
    theirs, peer = min(zip(peers, (RIVER, "gittins, decide and learn"), strict=True))
    return ours / rounds, peer, theirs


def requests(count, features=0, name="spiky"):
    """A log with floors on half of its rows if it has features, and their names. Every other feature is text."""
    log, rng = market(name, count, SEED), np.random.default_rng(SEED)
    sizes = dict(itertools.islice([*FEATURES.items(), *((f"f{n}", 3 + n) for n in range(features))], features))
    for place, (feature, distinct) in enumerate(sizes.items()):
        codes = (distinct ** rng.random(count)).astype(np.int64)
        log["price"] = np.ceil(log["price"] * (1 + 0.3 * np.sin(codes * (place + 1)) / (1 + place / 4)))
        log[feature] = (
            codes if place % 2 == 0 and feature != "slot" else np.char.add(f"{feature}-value-", codes.astype(str))
        )
    log["floor"] = rng.choice([0, 0, 0, 5, 20, 50], count) * float(features > 0)
    return log | {"price": np.maximum(log["price"], log["floor"])}, list(sizes)


def singly(log, names):
    """Rows of (value, floor, features, price)."""
    features = pa.table({name: log[name] for name in names}).to_pylist() if names else [None] * len(log["value"])
    return list(zip(log["value"].tolist(), log["floor"].tolist(), features, log["price"].tolist(), strict=True))


def thousand_rounds(auctions, bidder=None, names=(None,), sign=1):
    """A call that bids and observes a thousand times, on a bidder that has been through `auctions` once."""
    bidder, turns = bidder or cb.Bidder(tick=1), zip(itertools.cycle(auctions), itertools.cycle(names))

    def call():
        for (value, floor, features, price), campaign in itertools.islice(turns, 1000):
            if bid := bidder.bid(value, floor, features=features, campaign=campaign):
                bidder.observe(bid, sign * (bid.price - price) >= 0, price)

    for _ in range(len(auctions) // 1000):
        call()
    return call


def batch_of(size, log, names):
    bidder, table = cb.Bidder(tick=1), pa.table({name: log[name] for name in names})
    starts = itertools.cycle(range(0, len(log["value"]), size))

    def call():
        part = slice(start := next(starts), start + size)
        features = table.slice(start, size) if names else None
        bids = bidder.bid_many(log["value"][part], log["floor"][part], features=features)
        bidder.observe_many(bids, bids.price >= log["price"][part], log["price"][part])

    for _ in range(min(len(log["value"]) // size, 2000)):
        call()
    return call


def replay_loop(log, names, strategy="auto", feedback="full", tick=1):
    batches = list(PriceLog(log, tick_of(tick), described={"features": names, "exchange": "none"}))
    rules, options = Rules(feedback), {"max_value": 300, "horizon": len(log["value"])} if strategy == "epoch" else {}
    return lambda: deque(play(replay_bidder(rules, tick, strategy=strategy, **options), batches, rules), maxlen=0)


def without_features():
    for name in ("spiky", "smooth"):
        log, _ = requests(200_000, name=name)
        yield f"bid and observe, {name} market", *beside_peers(thousand_rounds(singly(log, [])), 1000)
    for auction, sign in (("second-price", 1), ("procurement", -1)):
        auctions = singly(log | {"value": log["value"] * (1 if sign > 0 else 0.3)}, [])
        call = thousand_rounds(auctions, cb.Bidder(tick=1, auction=auction), sign=sign)
        yield f"bid and observe, {auction}", *beside_peers(call, 1000)
    log, _ = requests(400_000)
    for size in (10, 1000):
        yield f"bid_many and observe_many, {size:,} at a time", *beside_peers(batch_of(size, log, []), size)
    for strategy, tick in [*((strategy, 1) for strategy in NAMES), ("auto", 0.001)]:
        call = replay_loop(log, [], strategy, "binary", tick)
        yield f"replay loop: {strategy}, tick {tick}", *beside_peers(call, 400_000, repeat=3)


def with_features():
    for count in (11, 100):
        log, names = requests(100_000 if count == 11 else 30_000, count)
        auctions, lightgbm = singly(log, names), PEERS["lightgbm"]
        trial = SimpleNamespace(features=names, auctions=auctions)
        peer = "LightGBM, a bid alone", run_peer(lightgbm, lightgbm.best, trial, rows=8000).bidding / 1e6
        calls = {
            "bid and observe": (thousand_rounds(auctions), 1000, 25),
            "bid_many and observe_many, 1,000 at a time": (batch_of(1000, log, names), 1000, 25),
            "replay loop": (replay_loop(log, names), len(auctions), 3),
        }
        for what, (call, rounds, repeat) in calls.items():
            yield f"{what}, {count} features", timed(call, repeat=repeat)[0] / rounds, *peer


def distinct_values():
    log, rng = requests(2 * 10**6)[0], np.random.default_rng(SEED)
    calls = {}
    for count in (10, 1000, 10**6):
        own = {name: column[: max(2 * count, 100_000)] for name, column in log.items()}
        own["site"] = np.char.add("site-", rng.integers(count, size=len(own["value"])).astype(str))
        calls[count] = thousand_rounds(singly(own, ["site"]))
    few, *more = timed(*calls.values())
    for count, seconds in zip(list(calls)[1:], more, strict=True):
        yield f"bid and observe, one feature with {count:,} values", seconds / 1000, "with 10 values", few / 1000


def campaigns():
    auctions, calls = singly(requests(100_000)[0], []), []
    for count in (1, 10_000):
        bidder, names = cb.Bidder(tick=1), [f"campaign {number}" for number in range(count)]
        for name in names:
            bidder.configure(campaign=name, budget=cb.Budget(1e9, seconds=86_400, repeat=True))
        calls.append(thousand_rounds(auctions, bidder, names))
    one, many = timed(*calls)
    yield "bid and observe, 10,000 campaigns", many / 1000, "with one", one / 1000


def quantities():
    log, names = requests(50_000, 3)
    landscape, turns = cb.Landscape(), itertools.cycle(singly(log, names))
    table = pa.table({name: log[name] for name in names})

    def days():
        for _, _, features, demand in itertools.islice(turns, 1000):
            stock = landscape.stock(0.7, features)
            landscape.observe(features, min(stock, demand), demand if demand < stock else None)

    def arrays():
        landscape.observe_many(table, log["price"], log["price"])
        landscape.quantile_many(0.7, table)

    yield "Landscape: quantile and observe, 3 features", *beside_peers(days, 1000)
    yield "Landscape: the same on arrays", *beside_peers(arrays, 50_000, repeat=3)


def models(folder):
    for features in (0, 11):
        log, names = requests(200_000, features)
        bidder, path = cb.Bidder(tick=1), folder / "model"
        bids = bidder.bid_many(log["value"], features={name: log[name] for name in names})
        bidder.observe_many(bids, bids.price >= log["price"], log["price"])
        bidder = bidder.with_model(bidder)
        bidder.save(path)
        content = path.read_bytes()
        calls = {
            "save": (partial(bidder.save, path), partial(write, folder / "plain", content)),
            "load": (partial(cb.load, path), path.read_bytes),
        }
        for verb, pair in calls.items():
            ours, floor = timed(*pair, repeat=3)
            yield f"{verb}, {features} features", ours, f"the same for its {len(content) / 1e6:.1f} MB of bytes", floor


def command_line(folder, sizes):
    def seconds(*arguments):
        return min(streaming.measure(arguments, folder)[0] for _ in range(2))  # the first may compile

    program = ("-m", "crossbandit")
    yield "crossbandit --help", seconds(*program, "--help"), "starting Python", seconds("-c", "")
    sample, numba = seconds(*program, "replay", "--sample"), seconds("-c", "import numba")
    yield "crossbandit replay --sample", sample, "importing Numba", numba
    for features, size in itertools.product((0, 11), sizes):
        streaming.write_logs(folder, "parquet", size, features, apart=True)
        commands = streaming.commands("parquet", features)
        floor = seconds(*commands.pop("reading"))
        for name, arguments in commands.items():
            what = "fit, shuffled and with notices apart" if name == "joined" else name
            yield (
                f"crossbandit {what}, {size:,} rows, {features} features",
                seconds(*arguments),
                "reading the log",
                floor,
            )
