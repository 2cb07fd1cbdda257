"""The bidder's speed from Python, in batches and on the command line, beside a peer or a floor. `speed.py` runs it."""

import copy
import itertools
import tempfile
from functools import partial
from pathlib import Path

import gittins
import numpy as np
import streaming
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


def rows(quick):
    """(what was timed, our seconds, the peer or floor, its seconds)"""
    yield from python_rounds()
    yield from batches()
    yield from replays()
    with tempfile.TemporaryDirectory() as folder:
        yield from models(Path(folder))
        yield from command_line(Path(folder), (1000, 10**6) if quick else (1000, 10**5, 10**6, 10**7))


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


def requests(name, segments, count=400_000):
    log = market(name, count, SEED)
    names = [f"site{number}" for number in np.random.default_rng(SEED).integers(max(segments, 1), size=count)]
    return log["value"], log["price"], names if segments else [None] * count


def python_rounds():
    for name, segments in (("spiky", 0), ("smooth", 0), ("spiky", 1), ("spiky", 100_000)):
        values, prices, names = requests(name, segments)
        bidder, auctions = cb.Bidder(tick=1), itertools.cycle(zip(values.tolist(), prices.tolist(), names, strict=True))

        def thousand(bidder=bidder, auctions=auctions):
            for value, price, segment in itertools.islice(auctions, 1000):
                if bid := bidder.bid(value, 0.0, segment):
                    bidder.observe(bid, bid.price >= price)

        for _ in range(len(values) // 1000):
            thousand()
        yield f"Bidder: bid and observe, {name} market, {segments:,} segments", *beside_peers(thousand, 1000)


def batches():
    for size, segments in ((10, 0), (1000, 0), (1000, 100_000)):
        values, prices, names = requests("spiky", segments)
        bidder, starts = cb.Bidder(tick=1), itertools.cycle(range(0, len(values), size))

        def batch(bidder=bidder, starts=starts, size=size, values=values, prices=prices, names=segments and names):
            part = slice(start := next(starts), start + size)
            bids = bidder.bid_many(values[part], segments=names[part] if names else None)
            bidder.observe_many(bids, bids.price >= prices[part])

        for _ in range(len(values) // size):
            batch()
        yield (
            f"Bidder: bid_many and observe_many, {size:,} at a time, {segments:,} segments",
            *beside_peers(batch, size),
        )


def replays():
    cases = [(strategy, "spiky", 1) for strategy in NAMES] + [("auto", "smooth", 1), ("auto", "spiky", 0.001)]
    for strategy, name, tick in cases:
        log, rules = list(PriceLog(market(name, 10**6, SEED), tick_of(tick))), Rules("binary")
        options = {"max_value": 300, "horizon": 10**6} if strategy == "epoch" else {}

        fresh = partial(replay_bidder, rules, tick, strategy=strategy, **options)

        def run(log=log, rules=rules, bidder=fresh):
            for _ in play(bidder(), log, rules):
                pass

        yield f"replay loop: {strategy}, {name} market, tick {tick}", *beside_peers(run, 10**6, repeat=3)


def models(folder):
    for segments in (1, 100_000):
        values, prices, names = requests("spiky", segments)
        bidder = cb.fit(
            {"value": values, "bid": values // 2, "won": values // 2 >= prices, "site": names},
            tick=1,
            segments=["site"],
        )
        path, label = folder / "model", f"{segments:,} segments"
        bidder.save(path)
        content = path.read_bytes()

        calls = {
            "save": (partial(bidder.save, path), partial(write, folder / "plain", content)),
            "load": (partial(cb.load, path), path.read_bytes),
        }
        for verb, pair in calls.items():
            ours, floor = timed(*pair, repeat=3)
            yield f"Bidder: {verb}, {label}", ours, f"the same for its {len(content) / 1e6:.1f} MB of bytes", floor
        fleet = [copy.deepcopy(bidder) for _ in range(4)]
        ours, floor = timed(
            partial(cb.merge, fleet, bidder), lambda path=path: [cb.load(path) for _ in range(5)], repeat=3
        )
        yield f"merge: four bidders and their base, {label}", ours, "loading the five", floor


def command_line(folder, sizes):
    def seconds(*arguments):
        return min(streaming.measure(arguments, folder)[0] for _ in range(2))  # the first may compile

    program = ("-m", "crossbandit")
    yield "crossbandit --help", seconds(*program, "--help"), "starting Python", seconds("-c", "")
    sample, numba = seconds(*program, "replay", "--sample"), seconds("-c", "import numba")
    yield "crossbandit replay --sample", sample, "importing Numba", numba
    commands = streaming.commands(segments=0)
    del commands["reading alone"]
    commands |= {f"{name} --report": [*commands[name], "--report", "page.html"] for name in ("fit", "replay")}
    for size in sizes:
        streaming.write_log(folder / "log.parquet", size, segments=0)
        floor = seconds("-c", f"import numba{streaming.READ}")
        for name, arguments in commands.items():
            yield f"crossbandit {name}, {size:,} rows", seconds(*arguments), "importing Numba, reading the log", floor
