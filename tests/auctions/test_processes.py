"""A bidder under Ctrl-C, forks and a forking web server."""

import copy
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

import crossbandit as cb

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and interval timers")
VALUES = np.full(50, 100.0)


def assert_accounts_add_up(bidder):
    stats, held = bidder.stats(), bidder.held()
    assert len(held.id) == stats.bids
    assert stats.spend == np.nansum(held.paid) == sum(each.spend for each in bidder.exchange_stats().values())
    assert stats.spend + stats.surplus == 100 * stats.wins
    assert stats.reserved == pytest.approx(held.price[np.isnan(held.won)].sum())


def test_a_thousand_interrupts_leave_the_lock_free_and_the_accounts_whole():
    bidder, rng = cb.Bidder(tick=1, silence="unknown", billing="optional"), np.random.default_rng(0)
    bidder.compile()
    calls = [
        lambda: bidder.bill(bidder.bid(100), 5),
        lambda: bidder.stats(),
        lambda: bidder.observe_many(bidder.bid_many(VALUES, exchange="x"), VALUES > 0),
        lambda: bidder.configure(campaign=f"c{rng.integers(300)}", budget=cb.Budget(rng.uniform(1, 9), seconds=60)),
    ]
    earlier, interrupts = signal.signal(signal.SIGALRM, signal.default_int_handler), 0
    try:
        with ThreadPoolExecutor(1) as other:
            while interrupts < 1000:
                try:
                    signal.setitimer(signal.ITIMER_REAL, rng.uniform(2e-5, 3e-4))
                    for _ in range(1000):
                        calls[interrupts % len(calls)]()
                    signal.setitimer(signal.ITIMER_REAL, 0)
                except KeyboardInterrupt:
                    interrupts += 1
                assert other.submit(bidder.lock.mutex.acquire, blocking=False).result()
                other.submit(bidder.lock.mutex.release).result()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
    loaded = copy.deepcopy(bidder)
    assert_accounts_add_up(loaded)
    amounts = [each.budget.amount for each in loaded.campaign_stats().values()]
    assert amounts == loaded.engine.accounts.periods["amount"][1 : len(amounts) + 1, 0].tolist()


def in_child(work):
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)  # so that a hang fails the test
            with open(writing, "wb") as pipe:
                pickle.dump(work(), pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        result = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(result)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_hundred_forks_during_batches_share_no_id_and_never_hang():
    bidder, stop = cb.Bidder(tick=1, silence="unknown", max_pending=1000), threading.Event()
    bidder.compile()
    bidder.observe(bidder.bid(100), True)

    def load():
        while not stop.wait(1e-4):
            bidder.observe_many(bidder.bid_many(np.full(300, 100.0)), np.ones(300, bool))

    def work():
        stats = bidder.stats()
        return (
            bidder.bid(100).id,
            stats.bids - stats.wins - stats.pending,
            stats.spend + stats.surplus - 100 * stats.wins,
        )

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(load)
        try:
            ids, *imbalances = zip(*(in_child(work) for _ in range(100)), strict=True)
        finally:
            stop.set()
        running.result()
    assert (len(set(ids)), np.any(imbalances)) == (100, False)
    for bid_id in ids:
        with pytest.raises(cb.InputError, match="never issued"):
            bidder.bill(bid_id, 30)


def test_forked_workers_settle_common_bids_and_can_be_merged():
    bidder = cb.Bidder(tick=1)
    bidder.observe(bidder.bid(100), False)
    common = bidder.bid(100)

    def work():
        return [bidder.observe(bid, True) for bid in (common, bidder.bid(100))], bidder

    (first_statuses, first), (second_statuses, second) = in_child(work), in_child(work)
    assert first_statuses == second_statuses == ["applied", "applied"]
    assert cb.merge([first, second], base=bidder).lessons == 5


def test_a_forked_worker_bids_only_on_a_budget_of_its_own():
    bidder = cb.Bidder(tick=1)
    bidder.configure(campaign="shoes", budget=cb.Budget(1000, seconds=600))
    bidder.observe(bidder.bid(100, campaign="shoes"), True)

    def refused(call):
        try:
            call()
        except cb.InputError as error:
            return "configure(campaign='shoes', budget=...)" in str(error)
        return False

    def work():
        calls = [
            lambda: bidder.bid(100),
            lambda: bidder.bid(100, campaign="shoes"),
            lambda: bidder.bid_many([100, 100], campaign=[None, "shoes"]),
        ]
        before = list(map(refused, calls))
        bidder.configure(campaign="shoes", budget=cb.Budget(250, seconds=600))
        return before, list(map(refused, calls))

    assert in_child(work) == ([False, True, True], [False] * 3)
    assert bidder.bid(100, campaign="shoes")


APPLICATION = """
import json, os
import crossbandit as cb

bidder = cb.Bidder(tick=1)
bidder.compile()

def app(environ, start_response):
    start_response("200 OK", [])
    try:
        answer = bidder.bill(int(environ["QUERY_STRING"]), 30) if environ["QUERY_STRING"] else bidder.bid(100).id
    except cb.InputError:
        answer = "refused"
    return [json.dumps([os.getpid(), answer]).encode()]
"""


def test_gunicorn_workers_that_preload_one_bidder_issue_their_own_ids(tmp_path):
    """Each worker is replaced after one request, so every answer comes from a new fork."""
    (tmp_path / "application.py").write_text(APPLICATION)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = f"--preload --workers 2 --max-requests 1 --no-control-socket --bind fd://{listener.fileno()}".split()
        command = [sys.executable, "-m", "gunicorn", *options, "application:app"]
        with subprocess.Popen(command, cwd=tmp_path, pass_fds=[listener.fileno()]) as server:
            try:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
                with httpx.Client(timeout=240, trust_env=False) as client:
                    workers, ids = zip(*(client.get(url).json() for _ in range(2)), strict=True)
                    answer = client.get(f"{url}?{ids[0]}").json()[1]
            finally:
                server.terminate()
    assert (len(set(workers)), len(set(ids)), answer) == (2, 2, "refused")
