"""One real worker that has served a small, troubled sale, with Prometheus watching if it can."""

import asyncio
from collections import deque
from contextlib import contextmanager

from msgspec import json

from tests.harness import Pipeline, eventually, fetch
from tests.infra.prometheus import prometheus_scraping
from tests.provider import Behaviour
from tests.quirks import refusing
from tiergate.analytics.frames import read_windows
from tiergate.audit.index import BLOCK_RECORDS
from tiergate.sandbox.broker import free_port
from tiergate.sandbox.traffic import SaleMix

TENANT = "上海旗舰店"
SECRET = "zebrawood-7731"
SETTINGS = {
    "audit__window_seconds": 1,
    "budget__escalation__rate": 0.001,
    "budget__escalation__burst": 10,
    "budget__money_per_month": 100,
    "budget__bill_per_month": 1000,
    # No call may time out: its tokens would be counted by the provider alone.
    "ladder__small_seconds": 30,
    "ladder__deadline_seconds": 45,
    "ladder__queue_seconds": 300,
    "ladder__grant_seconds": 10,
}


@contextmanager
def a_sale(bootstrap, folder):
    port = free_port()
    with (
        Pipeline(bootstrap, folder, metrics__port=port, **SETTINGS) as sale,
        prometheus_scraping(port, folder) as sale.prometheus,
    ):
        sale.monitor, sale.worker = f"http://127.0.0.1:{port}", sale.spawn("run")
        eventually(lambda: fetch(f"{sale.monitor}/readyz")[0] == 200, 170)
        sale.sent = 0
        _play(sale)
        eventually(lambda: asyncio.run(read_windows(sale.kafka))["requests"].sum() == sale.sent)
        eventually(lambda: len(sale.audit("outcome")) == sale.sent)
        sale.close_logs()
        yield sale


def _play(sale):
    def ask(*requests):
        sale.sent += len(requests)
        sale.replies([sale.send(**request) for request in requests])

    policy = {"text": "what is your return policy", "tenant": "stories"}
    sale.behave(Behaviour(unsure=1))
    ask(policy | {"id": "escalated"})
    sale.behave()
    ask(policy | {"id": "repeated"})
    ask(policy | {"id": "refused", "text": "what is your return policy after 30 days"})
    ask({"id": "complaint", "text": f"I want to talk to a person about {SECRET}"})
    sale.publish(f'{{"text": "{SECRET}'.encode())

    sale.behave(Behaviour(unsure=0.5, quirks=deque([refusing(500, message=SECRET)])))
    mix = SaleMix()
    ask(*(json.decode(json.encode(mix.request()[0])) | {"tenant": TENANT} for _ in range(200)))
    # Enough in one partition for the tally agent to close a block of the index.
    ask(*({"id": f"hi-{n}", "text": "hi", "partition": 0} for n in range(BLOCK_RECORDS + 1)))
