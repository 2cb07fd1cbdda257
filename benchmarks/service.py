"""The service, through real sockets on 127.0.0.1. Load comes from `wrk`, which must be on PATH.

python benchmarks/service.py load         throughput beside an empty route, latency at half of it, and batches
python benchmarks/service.py memory       10 million bids whose outcomes never come
python benchmarks/service.py kills        fifty kill -9 under load
python benchmarks/service.py fleet        the time to collect, merge and load models

service_campaigns.py has the run with campaigns, budgets and exchanges.
"""

import argparse
import json
import random
import re
import select
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import crossbandit as cb
from crossbandit.service.journal import Reader

CONNECTIONS = 64
BATCH = 1000
# How many values each text feature has. Their frequencies fall off as in Zipf's law.
CATEGORIES = {"domain": 20_000, "slot": 50_000, "city": 400, "region": 35, "browser": 9, "os": 6, "fold": 4, "ad": 12}
EMPTY_ROUTE = """
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from crossbandit.service import server
import sys

async def empty(request):
    return JSONResponse({})

listener = server.listen("127.0.0.1", 0)
print(f"Listening on http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
server.run(Starlette(routes=[Route("/bid", empty, methods=["POST"])]), listener)
"""
WRK_SCRIPT = """
local requests, next = {}, 0
function init(args)
  for body in io.lines(args[1]) do requests[#requests + 1] = wrk.format("POST", nil, nil, body) end
end
function request()
  next = next % #requests + 1
  return requests[next]
end
"""


class Client:
    def __init__(self, port: int) -> None:
        self.port, self.connection = port, HTTPConnection("127.0.0.1", port, timeout=60)

    def send(self, method: str, path: str, body: bytes | None = None) -> bytes:
        self.connection.request(method, path, body)
        response = self.connection.getresponse()
        content = response.read()
        if response.status >= 300:
            raise RuntimeError(f"{path}: {response.status} {content!r}")
        return content

    def post(self, path: str, message: Any) -> Any:
        return json.loads(self.send("POST", path, json.dumps(message).encode()) or "null")

    def metric(self, name: str) -> float:
        return float(re.search(rf"^crossbandit_{name} (\S+)", self.send("GET", "/metrics").decode(), re.M)[1])


@contextmanager
def running(*arguments: str) -> Iterator[tuple[subprocess.Popen[str], Client]]:
    """A Python process that says where it listens. It is killed at the end."""
    with subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while not (listening := re.search(r"Listening on \S+:(\d+)\n", said)):
                if not (line := process.stderr.readline()):
                    raise RuntimeError(f"the server did not start: {said}")
                said += line
            yield process, Client(int(listening[1]))
        finally:
            process.kill()


def serving(folder: Path | str, *options: str) -> Any:
    return running("-m", "crossbandit", "serve", "--state", str(folder), "--port", "0", *options)


def auctions(count: int, seed: int = 0, segments: int = 0) -> list[dict[str, Any]]:
    """Requests with 11 features, or else with one of so many segments."""
    rng = random.Random(seed)

    def described() -> dict[str, Any]:
        if segments:
            return {"segment": f"site-{rng.randrange(segments)}"}
        features = {name: f"{name}-{int(values ** rng.random())}" for name, values in CATEGORIES.items()}
        numbers = {"hour": rng.randrange(24), "width": rng.choice([160, 300, 728]), "view": round(rng.random(), 2)}
        return {"features": features | numbers}

    return [{"value": round(rng.lognormvariate(1, 0.6), 3), "floor": 0.1} | described() for _ in range(count)]


def outcomes(bids: list[Any], rng: random.Random) -> list[dict[str, Any]]:
    return [{"id": bid["id"], "won": bid["price"] >= rng.lognormvariate(0.2, 0.6)} for bid in bids if bid]


def train(client: Client, batches: int, segments: int = 0) -> float:
    """Bid and settle, a batch at a time. Returns the seconds that each auction took."""
    rng = random.Random(0)
    bodies = [json.dumps(auctions(BATCH, seed, segments)).encode() for seed in range(batches)]
    started = time.perf_counter()
    for body in bodies:
        client.post("/outcomes", outcomes(json.loads(client.send("POST", "/bids", body)), rng))
    return (time.perf_counter() - started) / (batches * BATCH)


def wrk(client: Client, path: str, bodies: list[Any], seconds: int, connections: int = CONNECTIONS) -> float:
    """Requests a second."""
    with tempfile.TemporaryDirectory() as folder:
        script, data = Path(folder, "post.lua"), Path(folder, "bodies.jsonl")
        script.write_text(WRK_SCRIPT)
        data.write_text("".join(json.dumps(body) + "\n" for body in bodies))
        url = f"http://127.0.0.1:{client.port}{path}"
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", str(script), url, "--", str(data)]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(report)
    return float(re.search(r"Requests/sec:\s+(\S+)", report)[1])


def latencies(client: Client, rate: float, seconds: float) -> np.ndarray:
    """Send /bid at a fixed rate, which wrk cannot. Each is timed from when it was due, so a stall counts in full."""
    bodies = [json.dumps(auction).encode() for auction in auctions(5000)]
    requests = [b"POST /bid HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(b), b) for b in bodies]
    idle = [socket.create_connection(("127.0.0.1", client.port)) for _ in range(CONNECTIONS)]
    due: dict[socket.socket, float] = {}
    sent, taken, started = 0, [], time.perf_counter()
    while (now := time.perf_counter() - started) < seconds:
        while idle and sent < now * rate:
            connection = idle.pop()
            connection.sendall(requests[sent % len(requests)])
            due[connection], sent = sent / rate, sent + 1
        for connection in select.select(list(due), [], [], 1 / rate)[0]:
            if (reply := connection.recv(4096)).endswith(b"}") or reply.startswith(b"HTTP/1.1 204"):
                if b'"error"' in reply:
                    raise RuntimeError(reply)
                taken.append(time.perf_counter() - started - due.pop(connection))
                idle.append(connection)
    for connection in [*idle, *due]:
        connection.close()
    return np.array(taken)


def throughputs(ours: Client, seconds: int, rounds: int) -> tuple[float, float, float]:
    """Auctions a second through /bid, requests through an empty route, and auctions through /bids: each one's best."""
    singles, batches = auctions(5000), [auctions(BATCH, seed) for seed in range(20)]
    with running("-c", EMPTY_ROUTE) as (_, empty):
        rates = [[wrk(client, "/bid", singles, seconds) for client in (ours, empty)] for _ in range(rounds)]
    return *np.max(rates, axis=0), BATCH * max(wrk(ours, "/bids", batches, seconds, 4) for _ in range(rounds))


def rows(quick: bool) -> Iterator[tuple[str, float, str, float]]:
    with tempfile.TemporaryDirectory() as folder, serving(folder) as (_, client):
        train(client, 50)
        single, empty, batched = throughputs(client, *((1, 1) if quick else (3, 3)))
    yield "HTTP /bid, one request with 11 features", 1 / single, "an empty JSON route", 1 / empty
    yield f"HTTP /bids, one auction of {BATCH:,}", 1 / batched, "an empty JSON route", 1 / empty


def load() -> None:
    with tempfile.TemporaryDirectory() as folder, serving(folder) as (process, client):
        cpu = psutil.Process(process.pid).cpu_times
        before, settled = sum(cpu()[:2]), train(client, 200)
        print(
            f"/bids and /outcomes: {200 * BATCH / (sum(cpu()[:2]) - before):,.0f} auctions a second of the server's CPU"
        )
        with closing(Reader(Path(folder))) as journal:
            print(f"The journal takes {journal.end / (200 * BATCH):.0f} bytes for a bid and its outcome")
        single, empty, batched = throughputs(client, 2, 3)
        print(f"/bid: {single:,.0f} a second, {single / empty:.0%} of an empty route's {empty:,.0f}")
        print(f"/bids: {batched:,.0f} auctions a second; with /outcomes, from one Python client: {1 / settled:,.0f}")
        notice = "/loss?id={id}&reason=102&min_to_win=99".format(**client.post("/bid", {"value": 50}))
        print(f"/loss, repeated: {wrk(client, notice, [{}], 3):,.0f} a second")
        time.sleep(3)  # for the snapshot that the batches brought on
        with running("-c", EMPTY_ROUTE) as (_, control):
            for _ in range(2):
                for name, server in (("/bid", client), ("empty", control)):
                    taken = 1000 * np.quantile(latencies(server, single / 2, 4), [0.5, 0.99, 0.999])
                    print("{:5} at half of /bid's load: p50 {:.2f}, p99 {:.2f}, p99.9 {:.2f} ms".format(name, *taken))


def memory() -> None:
    bodies = [json.dumps(auctions(5000, seed)).encode() for seed in range(10)]
    with tempfile.TemporaryDirectory() as folder, serving(folder, "--journal-mb", "200") as (process, client):
        for million in range(1, 11):
            while client.metric("bids_total") < million * 10**6:
                for body in bodies:
                    client.send("POST", "/bids", body)
            with suppress(FileNotFoundError):  # a snapshot can be renamed meanwhile
                disk = sum(path.stat().st_size for path in Path(folder).iterdir())
                resident = psutil.Process(process.pid).memory_info().rss
                print(f"{million:2} million bids: {resident / 1e6:.0f} MB resident, {disk / 1e6:.0f} MB of disk")


def _until_killed(port: int, seed: int) -> tuple[list[Any], list[Any], list[Any]]:
    """Outcomes that were acknowledged, that were sent but not, and that were held back. Each has its bid's price."""
    client, rng, acknowledged, unsure, held = Client(port), random.Random(seed), [], [], []
    with suppress(OSError, HTTPException):
        for _ in range(10**5):
            asked = auctions(rng.choice([1, 1, 200]), rng.getrandbits(32))
            bids = client.post("/bids", asked) if len(asked) > 1 else [client.post("/bid", asked[0])]
            news = list(zip(outcomes(bids, rng), [bid["price"] for bid in bids if bid], strict=True))
            if rng.random() < 0.2:
                held += news
                continue
            unsure = news
            if len(news) != 1:
                client.post("/outcomes", [outcome for outcome, _ in news])
            elif rng.random() < 0.5:
                client.post("/outcome", news[0][0])
            else:
                client.send("GET", f"/{'win' if news[0][0]['won'] else 'loss'}?id={news[0][0]['id']}")
            acknowledged += news
            unsure = []
    return acknowledged, unsure, held


def _statuses(client: Client, news: list[Any]) -> list[str]:
    chunks = ([outcome for outcome, _ in news[first : first + BATCH]] for first in range(0, len(news), BATCH))
    return [receipt["status"] for chunk in chunks for receipt in client.post("/outcomes", chunk)]


def kills(count: int = 50, longest: float = 0.8) -> dict[str, float]:
    """All but `acknowledged` and `resident MB` should be 0. A small journal makes some kills land in snapshots."""
    rng, found = random.Random(0), dict.fromkeys(["acknowledged", "lost", "not settled", "wins astray"], 0.0)
    acknowledged, unsure, held, settled, wins, spend = [], [], [], 0, 0, 0.0
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(4) as threads:
        for life in range(count + 1):
            with serving(folder, "--journal-mb", "1", "--silence", "unknown") as (process, client):
                found["acknowledged"] += len(acknowledged)
                found["lost"] += len(acknowledged) - _statuses(client, acknowledged).count("duplicate")
                found["not settled"] += len(held) - _statuses(client, held).count("applied")
                _statuses(client, unsure)
                paid = [price / 1000 for outcome, price in acknowledged + unsure + held if outcome["won"]]
                settled, wins, spend = settled + len(acknowledged + unsure + held), wins + len(paid), spend + sum(paid)
                found["wins astray"] += abs(client.metric("wins_total") - wins)
                if life == count:
                    Path(folder, "model.npz").write_bytes(client.send("GET", "/model"))
                    # Outcomes that were held back over a restart may come behind the cursor, and not be learned.
                    found["learned twice"] = max(cb.load(Path(folder, "model.npz")).lessons - settled, 0)
                    found["spend astray"] = round(client.metric("spend") - spend, 6)
                    break
                work = [threads.submit(_until_killed, client.port, rng.getrandbits(32)) for _ in range(4)]
                time.sleep(rng.uniform(0.05, longest))
                resident = psutil.Process(process.pid).memory_info().rss // 10**6
                found["resident MB"] = max(found.get("resident MB", 0), resident)
                process.kill()
                parts = zip(*(future.result() for future in work), strict=True)
                acknowledged, unsure, held = ([row for rows in part for row in rows] for part in parts)
    return found


def fleet(servers: int = 4) -> None:
    """A model of a million outcomes, of which copies each learn 20,000 more and are then merged."""
    for segments, name in (1000, "1,000 segments"), (0, "11 features"):
        with tempfile.TemporaryDirectory() as folder, serving(folder) as (_, client):
            train(client, 1000, segments)
            started = time.perf_counter()
            (base := Path(folder, "base.npz")).write_bytes(model := client.send("GET", "/model"))
            download = time.perf_counter() - started
            copies = [Path(folder, f"{number}.npz") for number in range(servers)]
            for copy in copies:
                client.send("PUT", "/model", model)
                train(client, 20, segments)
                copy.write_bytes(client.send("GET", "/model"))
            started, merge = time.perf_counter(), ["merge", *copies, "--base", base, "--output", base]
            subprocess.run([sys.executable, "-m", "crossbandit", *merge], check=True, stdout=subprocess.DEVNULL)
            merging = time.perf_counter() - started
            with ThreadPoolExecutor(1) as thread:
                loading = thread.submit(Client(client.port).send, "PUT", "/model", base.read_bytes())
                slowest = latencies(client, 1000, 2).max()
                loading.result()
        print(
            f"{name}: a model of {len(model) / 1e6:.1f} MB comes in {download:.2f} s, "
            f"{servers} merge in {merging:.1f} s, and loading delays bids by up to {slowest * 1000:.0f} ms"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["load", "memory", "kills", "fleet"])
    if (what := parser.parse_args().what) == "kills":
        print(", ".join(f"{name}: {count:,.10g}" for name, count in kills().items()))
    else:
        {"load": load, "memory": memory, "fleet": fleet}[what]()
