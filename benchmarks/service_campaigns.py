"""Three simulated days of 50 campaigns on three exchanges, through HTTP on 127.0.0.1, with kill -9 along the way.

python benchmarks/service_campaigns.py [--auctions 900000]

The server's clock is a file that this program writes. Nothing else about the server is changed.
"""

import argparse
import heapq
import json
import math
import mmap
import random
import re
import socket
import struct
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from service import running

DAYS, DAY, STEP = 3, 86_400, 60  # the auctions of each STEP seconds go in one batch
MIDNIGHT = 1_800_000_000
CAMPAIGNS, SITES, KILLS = 50, 20, 6
PEAK_TO_TROUGH = 3
SPREAD = 0.5  # of the logarithm of the rivals' price, given the site and the exchange
# "prompt" reports wins and losses at once, with the minimum to win, and never bills. "billing" sends only bills, some
# minutes late. "mediated" has its own macro and escapes its URLs; its wins are billed later, or lost in mediation.
EXCHANGES = ("prompt", "billing", "mediated")
LOST_IN_MEDIATION, REPEATED = 0.3, 0.05
SERVER = """
import mmap, struct, sys
from crossbandit import cli
from crossbandit.service import handlers, recovery, store

with open(sys.argv.pop(1), "rb") as file:
    clock = mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)
handlers.time = recovery.time = store.time = lambda: struct.unpack("d", clock)[0]
cli.main()
"""


class Market:
    """Every auction, in the order of time."""

    def __init__(self, auctions: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        starts = np.arange(0, DAYS * DAY, STEP)
        traffic = 1 - (PEAK_TO_TROUGH - 1) / (PEAK_TO_TROUGH + 1) * np.cos(2 * np.pi * (starts / DAY - 1 / 6))
        self.time = np.sort(rng.choice(starts, auctions, p=traffic / traffic.sum()))
        self.campaign, self.site, self.exchange = (rng.integers(n, size=auctions) for n in (CAMPAIGNS, SITES, 3))
        self.value = (rng.uniform(2, 5, CAMPAIGNS)[self.campaign] * rng.lognormal(0, 0.5, auctions)).round(3)
        self.median = rng.lognormal(0.3, 0.4, SITES)[self.site] * np.array([1.0, 0.8, 1.25])[self.exchange]
        self.price = np.ceil(100 * self.median * rng.lognormal(0, SPREAD, auctions)) / 100
        self.survives = (self.exchange != EXCHANGES.index("mediated")) | (rng.random(auctions) > LOST_IN_MEDIATION)
        # Each daily budget is from 15% to 70% of what the campaign would spend without one.
        unpaced = np.bincount(self.campaign, self.best_bids(1.0, slice(None))[1]) / DAYS
        self.budgets = unpaced * rng.uniform(0.15, 0.7, CAMPAIGNS)

    def best_bids(self, multiplier: float, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        """The surplus and the cost in each auction of a bidder that knows the true distribution of prices."""
        z = np.linspace(-6, 4, 400)  # a bid is best for the worth bid + F(bid) / F'(bid)
        below = np.array([math.erfc(-x / math.sqrt(2)) / 2 for x in z])
        bids = np.exp(SPREAD * z)
        worths = bids * (1 + SPREAD * below * math.sqrt(2 * math.pi) * np.exp(z**2 / 2))
        value, median = self.value[rows], self.median[rows]
        bid = (median * np.interp(multiplier * value / median, worths, bids, left=0)).round(2)
        won = (bid >= self.price[rows]) & self.survives[rows]
        return won * (value - bid) / 1000, won * bid / 1000

    def best_surplus(self, campaign: int) -> float:
        """That bidder's, with the best fixed multiplier in hindsight. Each day it stops when the budget is spent."""
        mine = np.flatnonzero(self.campaign == campaign)
        days = [mine[self.time[mine] // DAY == day] for day in range(DAYS)]
        return max(
            sum(
                surplus[cost.cumsum() <= self.budgets[campaign]].sum()
                for surplus, cost in (self.best_bids(multiplier, rows) for rows in days)
            )
            for multiplier in np.geomspace(0.1, 1, 120)
        )


def notices(exchange: str, bid: dict[str, Any], price: float, survives: bool, rng: random.Random) -> list[Any]:
    """The seconds until each notice of one auction, and its URL."""
    won = bid["price"] >= price
    macros = {"AUCTION_PRICE": bid["price"], "AUCTION_LOSS": 502 if won else 102}
    if exchange == "prompt":
        macros["AUCTION_MIN_TO_WIN"] = price
        sent = [(0, bid["nurl" if won else "lurl"])]
    elif exchange == "billing":
        sent = [(min(300 * rng.lognormvariate(0, 0.5), 1500), bid["burl"])] * won
    else:
        macros["MIN_BID_TO_WIN"] = "" if won else price
        sent = [(0, bid["nurl"]), (rng.expovariate(1 / 60), bid["burl" if survives else "lurl"])]
        sent = [(delay, url.replace("&", "&amp;")) for delay, url in (sent if won else [(0, bid["lurl"])])]
    sent += [(delay + rng.uniform(0, 120), url) for delay, url in sent if rng.random() < REPEATED]
    return [(delay, re.sub(r"\$\{(\w+)}", lambda name: str(macros.get(name[1], name[0])), url)) for delay, url in sent]


def deliver(connection: socket.socket, urls: list[str], wait: bool = True) -> None:
    """Send notices without waiting for each reply in turn."""
    for first in range(0, len(urls), 200):
        some, replies = urls[first : first + 200], b""
        paths = (url.removeprefix("http://localhost") for url in some)
        connection.sendall("".join(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n" for path in paths).encode())
        while wait and replies.count(b"\r\n\r\n") < len(some):
            if not (more := connection.recv(2**16)):
                raise RuntimeError("the server closed the connection")
            replies += more
        if wait and replies.count(b"HTTP/1.1 204") != len(some):
            raise RuntimeError(replies)


def trade(market: Market, folder: Path) -> tuple[np.ndarray, list[Any]]:
    """Run the days. Returns what the exchanges invoiced for each auction, and the server's campaigns."""
    rng, invoiced, due = random.Random(0), np.zeros(len(market.time)), []
    steps = range(0, DAYS * DAY + 3600, STEP)  # and an hour for the last notices
    kills, firsts = set(rng.sample(steps, KILLS)), np.searchsorted(market.time, [*steps, math.inf]).tolist()
    (folder / "clock").write_bytes(struct.pack("d", MIDNIGHT))
    options = ["--state", str(folder / "state"), "--port", "0", "--public-url", "http://localhost"]
    options += ["--min-to-win-macro", "mediated=MIN_BID_TO_WIN"]
    with ExitStack() as life, (folder / "clock").open("r+b") as file, mmap.mmap(file.fileno(), 8) as clock:

        def start() -> Any:
            life.close()
            _, client = life.enter_context(running("-c", SERVER, str(folder / "clock"), "serve", *options))
            return client, life.enter_context(socket.create_connection(("127.0.0.1", client.port)))

        client, connection = start()
        for campaign, amount in enumerate(market.budgets):
            budget = {"amount": amount, "seconds": DAY, "repeat": True, "start": MIDNIGHT}
            client.send("PUT", f"/campaigns/c{campaign}", json.dumps(budget).encode())
        for now, rows in zip(steps, map(range, firsts, firsts[1:]), strict=False):
            clock[:] = struct.pack("d", MIDNIGHT + now)
            asked = [
                {"value": market.value[row], "features": {"site": f"site-{market.site[row]}"}, "urls": True}
                | {"exchange": EXCHANGES[market.exchange[row]], "campaign": f"c{market.campaign[row]}"}
                | {"auction_id": f"a{row}"}
                for row in rows
            ]
            for row, request, bid in zip(rows, asked, client.post("/bids", asked), strict=True):
                if bid:
                    price, survives = float(market.price[row]), market.survives[row]
                    invoiced[row] = bid["price"] / 1000 * (bid["price"] >= price and survives)
                    for delay, url in notices(request["exchange"], bid, price, survives, rng):
                        heapq.heappush(due, (now + delay, url))
            urls = []
            while due and due[0][0] <= now:
                urls.append(heapq.heappop(due)[1])
            if now in kills:  # in the midst of these notices, which the exchanges then send again
                deliver(connection, urls, wait=False)
                connection.recv(bool(urls))
                client, connection = start()
            deliver(connection, urls)
        Path(folder, "status.html").write_bytes(client.send("GET", "/"))
        return invoiced, json.loads(client.send("GET", "/campaigns"))


def main(auctions: int, seed: int, folder: Path) -> None:
    market = Market(auctions, seed)
    invoiced, accounts = trade(market, folder)
    export = ["export", "--state", str(folder / "state"), "-o", str(folder / "log.parquet")]
    subprocess.run([sys.executable, "-m", "crossbandit", *export], check=True, stderr=subprocess.DEVNULL)
    exported: defaultdict[int, float] = defaultdict(float)
    for row in pq.read_table(folder / "log.parquet", columns=["auction_id", "spend"]).drop_null().to_pylist():
        exported[int(row["auction_id"][1:])] += row["spend"]
    astray = sum(abs(exported[row] - cost) > 1e-12 for row, cost in enumerate(invoiced.tolist()))

    booked = np.array([account["spend"] for account in accounts])
    daily = np.bincount(market.time // DAY * CAMPAIGNS + market.campaign, invoiced).reshape(DAYS, CAMPAIGNS)
    surplus = np.bincount(market.campaign, (invoiced > 0) * market.value / 1000 - invoiced)
    shares, used = surplus / [market.best_surplus(campaign) for campaign in range(CAMPAIGNS)], daily / market.budgets
    print(f"{auctions:,} auctions, {np.count_nonzero(invoiced):,} of them invoiced, and {KILLS} kills")
    print(f"Largest gap between a campaign's spend and its invoices: {abs(booked / daily.sum(0) - 1).max():.6%}")
    print(f"Auctions whose exported spend differs from the invoice: {astray:,}")
    print(f"Daily budget spent: mean {used.mean():.2%}, least {used.min():.2%}, most {used.max():.2%}")
    print(f"Surplus, of the best fixed multiplier's: mean {shares.mean():.1%}, least {shares.min():.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--auctions", type=int, default=900_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the state, export and status page")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.keep:
            given.keep.mkdir()
        main(given.auctions, given.seed, given.keep or Path(scratch))
