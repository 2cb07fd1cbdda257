import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

pytestmark = pytest.mark.anyio
ALERTS = Path(__file__).parents[2] / "examples" / "alerts.yml"
NAMES = ['<script>alert("x")</script>', "a\n# HELP \\ $x^$ 東京", "a/b", ["a", "b"]]


@pytest.fixture
async def busy(start):
    client = start()
    await client.put("/campaigns/<i>shoes", json={"amount": 50, "seconds": 600})
    asked = {"value": 2, "baseline": 1, "campaign": "<i>shoes", "exchange": "<i>east", "features": {"<i>": "<u>"}}
    client.bids = (await client.post("/bids", json=[asked | {"segment": name} for name in NAMES * 20])).json()
    await client.post("/outcomes", json=[{"id": bid["id"], "won": True} for bid in client.bids[3::4]])
    return client


async def samples(client):
    families = text_string_to_metric_families((await client.get("/metrics")).text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


async def test_names_stay_text_on_the_page(busy, start):
    page = (await start().get("/")).text  # after a crash, which the sample of recent bids outlives
    assert not re.search("<script|<i>|<u>", page)
    wanted = ["&lt;script&gt;", "東京", "25.0%", "95% interval", "data:image/png", "&lt;i&gt;shoes", "&lt;i&gt;east"]
    assert [text for text in [*wanted, "&lt;i&gt; = &lt;u&gt;"] if text not in page] == []


async def test_a_new_server_has_a_page(start):
    assert "Nothing to compare" in (await start().get("/")).text


async def test_metrics_give_money_pacing_calibration_and_latency(busy):
    found, stats = await samples(busy), busy.bidder.stats()
    wins = {key[1]: count for key, count in found.items() if key[0] == "crossbandit_recent_wins"}
    assert wins == {json.dumps(NAMES[0]): 0, NAMES[1]: 0, '"a/b"': 0, "a/b": 20}
    spend = pytest.approx(sum(bid["price"] for bid in busy.bids[3::4]) / 1000)
    assert found["crossbandit_spend",] == found["crossbandit_campaign_spend", "<i>shoes"] == spend
    assert found["crossbandit_campaign_pacing_multiplier", "<i>shoes"] == busy.bidder.stats("<i>shoes").multiplier
    assert found["crossbandit_exchange_predicted_wins", "<i>east"] == pytest.approx(stats.predicted_wins)
    assert found["crossbandit_actual_wins",] == stats.actual_wins > 0
    assert found["crossbandit_request_duration_seconds_count", "/bids"] == 1
    assert found["crossbandit_gain", "low"] <= found["crossbandit_gain", "high"]


async def test_the_alert_rules_use_only_metrics_that_exist(busy):
    used = set(re.findall(r"crossbandit_\w+", ALERTS.read_text()))
    assert used
    assert used <= {name for name, *_ in await samples(busy)}


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool, from Prometheus, is not installed")
async def test_promtool_accepts_the_rules_and_the_metrics(busy):
    subprocess.run(["promtool", "check", "rules", ALERTS], check=True)
    subprocess.run(["promtool", "check", "metrics"], input=(await busy.get("/metrics")).content, check=True)


async def test_an_outage_and_its_unconfirmed_money_are_shown(start, clock):
    client = start(expire_after=60)
    for _ in range(100):
        clock.now += 1
        await client.post("/bids", json=[{"value": 2, "exchange": "east"}] * 10)
    found, held = await samples(client), client.bidder.held(0, 400)
    assert found["crossbandit_exchange_in_outage", "east"] == found["crossbandit_exchange_outages_total", "east"] == 1
    unconfirmed = pytest.approx(held.price.sum() / 1000)
    assert found["crossbandit_unconfirmed",] == unconfirmed == found["crossbandit_exchange_unconfirmed", "east"]
    page = (await client.get("/")).text
    assert [text for text in ("Notices have stopped from east", "Unconfirmed", "one now") if text not in page] == []
