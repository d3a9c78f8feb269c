"""A worker's HTTP endpoints: metrics, health and readiness."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress

from aiohttp import web
from aiokafka.errors import KafkaError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from tiergate.agents.deliveries import Deliveries
from tiergate.audit import metrics
from tiergate.audit.labels import tool_label
from tiergate.budget.entries import MILLION
from tiergate.budget.fold import TOKEN, Books
from tiergate.kafka.app import StageApp
from tiergate.kafka.ledger import LedgerReader
from tiergate.ladder.breaker import Breaker
from tiergate.ladder.steps import Ladder
from tiergate.settings import Metrics
from tiergate.upstream.listener import serve_application

LAG_SECONDS = 2


class Monitor:
    def __init__(self) -> None:
        # Empty until the worker is ready, and again once it is stopping.
        self.apps: dict[str, StageApp] = {}
        self.deliveries: list[Deliveries] = []
        self.ladder: Ladder | None = None
        self.ledger: LedgerReader | None = None

    @asynccontextmanager
    async def serving(self, where: Metrics) -> AsyncIterator[None]:
        app = web.Application()
        app.router.add_get("/metrics", self._metrics)
        app.router.add_get("/healthz", self._healthy)
        app.router.add_get("/readyz", self._ready)
        async with (
            serve_application(app, where.host, where.port, shutdown_timeout=1)
            if where.port
            else nullcontext()
        ):
            yield

    async def _healthy(self, request: web.Request) -> web.Response:
        """A worker that cannot go on exits, so one that answers is alive."""
        return web.Response(text="alive\n")

    async def _ready(self, request: web.Request) -> web.Response:
        if not self.apps or any(app.rebalancing for app in self.apps.values()):
            return web.Response(status=503, text="not ready\n")
        if (intake := self.apps.get("normalise")) and intake.consumer.held_up():
            return web.Response(status=503, text="not ready: waiting for the schema registry\n")
        return web.Response(text="ready\n")

    async def _metrics(self, request: web.Request) -> web.Response:
        if self.ledger:
            _gauge_budget(self.ledger.state.books)
        if self.ladder:
            _gauge_breakers(self.ladder)
        metrics.OLDEST_TICKET.set(max((d.oldest_seconds() for d in self.deliveries), default=0))
        # The tenants' own helpdesks count as one stage, which keeps the labels few.
        stages = defaultdict(list)
        for name, app in self.apps.items():
            stages[name.partition("-")[0]].append(app)
        await asyncio.gather(*(_gauge_lag(stage, apps) for stage, apps in stages.items()))
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})


async def _gauge_lag(stage: str, apps: list[StageApp]) -> None:
    # With the broker away, the other metrics matter all the more.
    with suppress(TimeoutError, KafkaError):
        lags = asyncio.gather(*(app.consumer.lag() for app in apps))
        metrics.CONSUMER_LAG.labels(stage).set(sum(await asyncio.wait_for(lags, LAG_SECONDS)))


def _gauge_breakers(ladder: Ladder) -> None:
    by_label = defaultdict[str, list[Breaker]](list)
    large = ladder.premium.large if ladder.premium else None
    for providers in filter(None, (ladder.small, large, ladder.verifier.own_judge)):
        for model in providers.models:
            label = f"{model.size}:{model.settings.name}" if model.has_peers else model.size
            by_label[label].append(model.admission.breaker)
    for name, admission in ladder.toolboxes.admissions.items():
        tenant, _, tool = name.rpartition("/")
        whose = f"{metrics.TENANTS.of(tenant)}/" if tenant else ""
        by_label[f"tool:{whose}{tool_label(tool)}"].append(admission.breaker)
    metrics.BREAKER_OPEN.clear()
    metrics.STOPPED_TENANTS.clear()
    for label, breakers in by_label.items():
        metrics.BREAKER_OPEN.labels(label).set(any(each.is_open for each in breakers))
        stopped = sum(each.stopped_tenants for each in breakers if not each.is_open)
        metrics.STOPPED_TENANTS.labels(label).set(stopped)


def _gauge_budget(books: Books) -> None:
    if not (limits := books.limits):
        return
    for lane, rate, burst in (
        ("escalation", limits.escalation_rate, limits.escalation_burst),
        ("routed", limits.routed_rate, limits.routed_burst),
    ):
        metrics.LANE_RATE.labels(lane).set(rate)
        metrics.LANE_BURST.labels(lane).set(burst)
    for lane, tokens in books.tokens.items():
        metrics.LANE_TOKENS.labels(lane).set(tokens / TOKEN)
    of_large = metrics.BUDGET_SPENT, metrics.BUDGET_CEILING
    of_all = metrics.BILL_SPENT, metrics.BILL_CEILING
    metrics.BUDGET_CEILING.clear()
    metrics.BILL_CEILING.clear()
    for (spent_gauge, ceiling_gauge), period, spent, ceiling in (
        (of_large, "day", books.spent_today, limits.money_per_day),
        (of_large, "month", books.spent_this_month, limits.money_per_month),
        (of_all, "day", books.bill_today, limits.bill_per_day),
        (of_all, "month", books.bill_this_month, limits.bill_per_month),
    ):
        spent_gauge.labels(period).set(spent / MILLION)
        if ceiling is not None:
            ceiling_gauge.labels(period).set(ceiling / MILLION)
