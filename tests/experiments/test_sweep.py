import os
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from crossbandit import InputError, replay, simulate
from crossbandit.auctions import sample
from crossbandit.experiments import sweep as module
from crossbandit.experiments.fingerprints import fingerprint
from crossbandit.experiments.sweep import sweep
from crossbandit.simulation import scenarios


def draw(seed):
    return {"draws": np.random.default_rng(seed).random(3), "name": f"seed {seed}"}


def plain(results):
    return [{name: value.tolist() for name, value in result.items()} for result in results]


def test_threads_run_side_by_side_and_results_keep_their_order():
    both = threading.Barrier(2, timeout=20)
    assert plain(sweep(lambda seed: (both.wait(), draw(seed))[1], range(6), threads=2)) == plain(sweep(draw, range(6)))


@pytest.mark.parametrize("threads", [1, 2])
def test_an_interrupted_sweep_resumes_and_redoes_damaged_results(tmp_path, threads):
    def interrupt(done, total):
        if done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(draw, range(9), resume=tmp_path, progress=interrupt, threads=threads)
    damaged = next(tmp_path.iterdir())
    damaged.write_bytes(damaged.read_bytes()[:50])
    steps = []
    resumed = sweep(draw, range(9), resume=tmp_path, progress=lambda *step: steps.append(step))
    assert steps == [(done, 9) for done in range(3, 10)]
    assert plain(resumed) == plain(sweep(draw, range(9)))


def test_a_change_to_a_value_a_file_or_the_code_changes_the_fingerprint(tmp_path):
    def learner(source):
        scope = {"__name__": "__main__"}
        exec(source, scope)
        return scope["Mine"]

    source = "RATE = 1\nclass Mine:\n    size = 2\n    def choose(self): return [RATE + 3 for _ in [Mine]]"
    edits = [learner(source.replace(digit, "9")) for digit in "0123"]
    assert fingerprint(edits[0]) == fingerprint(learner(source))
    assert len(set(map(fingerprint, edits))) == 4
    assert len({fingerprint(lambda rate=rate: rate) for rate in (1, 2)}) == 2

    log = tmp_path / "log.csv"
    log.write_text("old")
    before = fingerprint(log)
    log.write_text("newer")
    assert fingerprint(log) != before

    @dataclass
    class Market:
        prices: object

    class Job(NamedTuple):
        market: Market

    prices = np.zeros(5000)
    before = fingerprint(Job(Market(prices)))
    assert fingerprint(Job(Market(prices.copy()))) == before
    prices[2500] = 1
    assert fingerprint(Job(Market(prices))) != before


def test_a_failure_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        sweep(lambda n: {"inverse": 1 / n}, [2, 1, 0, 3])


def test_a_cluster_gives_the_same_results_though_a_worker_is_killed(tmp_path, monkeypatch):
    from distributed import LocalCluster

    def slow_draw(seed):
        time.sleep(0.1)
        return {"draws": np.random.default_rng(seed).random(3), "pid": os.getpid()}

    def kill_one_midway(done, total):
        if done == 8:
            workers[0].kill()

    # With no dashboard Dask still serves health checks, so those are bound to loopback too.
    options = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=0, host="127.0.0.1", protocol="tcp", **options) as cluster:
        address = cluster.scheduler_address
        with monkeypatch.context() as patch:
            patch.setattr(module, "WORKER_SECONDS", 0.1)
            with pytest.raises(InputError, match="no workers"):
                sweep(slow_draw, [0], scheduler=address)
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--host=127.0.0.1", "--nthreads=1"]
        command += ["--no-nanny", "--no-dashboard", "--dashboard-address=127.0.0.1:0", f"--local-directory={tmp_path}"]
        for folder, price in (("theirs", 1), ("ours", 4)):
            (tmp_path / folder).mkdir()
            (tmp_path / folder / "log.csv").write_text(f"value,price\n10,{price}\n")
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=tmp_path / "theirs") for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=60)
            results = sweep(slow_draw, range(16), scheduler=address, progress=kill_one_midway)
            simulated = [simulate(scenarios.trap(), ["epoch"], seeds=2, scheduler=where) for where in (address, None)]
            replayed = [replay(sample.path(), ["constant"], seeds=2, scheduler=where) for where in (address, None)]
            monkeypatch.chdir(tmp_path / "ours")
            with pytest.raises(InputError, match="other bytes"):
                sweep(lambda path: {"text": path.read_text()}, [Path("log.csv")], scheduler=address)
            monkeypatch.setattr("crossbandit.auctions.ordering.KEPT_ROWS", 0)  # so that workers read the file
            assert replay("log.csv", ["constant:0.2"], tick=1, scheduler=address).results[0].surplus == 0
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert replayed[0].results[0].steps.tolist() == replayed[1].results[0].steps.tolist()
    assert simulated[0].curves == simulated[1].curves
    assert {result["pid"].item() for result in results} == {worker.pid for worker in workers}
    assert [result["draws"].tolist() for result in results] == [draw(seed)["draws"].tolist() for seed in range(16)]


@pytest.mark.parametrize("listening", [False, True])
def test_an_unreachable_scheduler_is_refused(monkeypatch, listening):
    monkeypatch.setattr(module, "CONNECT_SECONDS", 0.2)
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        if listening:
            taken.listen()
        with pytest.raises(InputError, match="cannot reach a Dask scheduler"):
            sweep(draw, [0], scheduler=f"tcp://127.0.0.1:{taken.getsockname()[1]}")
