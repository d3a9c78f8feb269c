"""Workers on virtual time: the production engine, between simulated customers and providers."""

import asyncio
import itertools
from collections.abc import Iterator
from random import Random

from msgspec import structs

from tiergate.core.arrivals import Arrival, ReturnAddress
from tiergate.core.events import Outcome, Reply, Request
from tiergate.core.message import Route
from tiergate.engine.embed import Pairs
from tiergate.engine.local import Event, LocalPipeline
from tiergate.engine.ports import Job, Sink
from tiergate.engine.stages import Engine, Ports
from tiergate.ladder.assembly import Callees
from tiergate.policy.catalogue import Catalogue
from tiergate.promotion.regimes import Regime
from tiergate.promotion.sightings import Attempt, Sightings
from tiergate.promotion.virtual_broker import VirtualBroker
from tiergate.promotion.virtual_models import VirtualModels
from tiergate.promotion.virtual_time import on_virtual_time, virtual_clock
from tiergate.promotion.visits import Visit
from tiergate.settings import Settings

FETCH_SECONDS = 0.1
FETCH_RECORDS = 500
# A request is delivered again, and its first worker dies or carries on, within this long.
REDELIVERY_SECONDS = 3.0
_REDELIVERED = ("redelivered",)


def run_tiergate(
    settings: Settings, catalogue: Catalogue, regime: Regime, visits: list[Visit], seed: int
) -> Sightings:
    async def run() -> Sightings:
        return await _Cluster(settings, catalogue, regime, visits, seed).serve()

    return on_virtual_time(run())


class _Cluster:
    def __init__(
        self,
        settings: Settings,
        catalogue: Catalogue,
        regime: Regime,
        visits: list[Visit],
        seed: int,
    ) -> None:
        self._seen, self._regime, self._random = Sightings(visits), regime, Random(seed)
        broker = VirtualBroker(settings, regime, self._seen, seed + 1)
        models = VirtualModels(settings, regime, self._seen, seed + 2)
        callees = Callees(
            chat=models.chat,
            call_tool=models.call_tool,
            record_call=broker.record_call,
            own_signal=models.own_signal if settings.confidence.function else None,
        )

        def engine(sink: Sink) -> Engine:
            ports = Ports(
                clock=virtual_clock,
                sink=sink,
                ledger=broker,
                find_routes=self._drawn_routes,
                callees=callees,
            )
            return Engine(settings, catalogue, ports)

        workers = range(settings.gate.traffic.workers)
        self._workers = [LocalPipeline(engine, self._see, self._on_dispatch) for _ in workers]
        self._mishaps: set[asyncio.Task[None]] = set()
        self._attempts: dict[str, Attempt] = {}
        self._deliveries = itertools.count()
        # Every argument is at hand, so no request is spared its model by a question back.
        tools = settings.every_tool().values()
        self._context = {name: "given" for tool in tools for name in tool.parameters}

    async def serve(self) -> Sightings:
        for worker, batch in zip(itertools.cycle(self._workers), _fetches(self._seen.visits)):
            await asyncio.sleep(batch[-1].at - virtual_clock())
            worker.submit([self._arrival(visit) for visit in batch])
        # The tasks of the attempts that died are cancelled, which is no fault here.
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(others)
        return self._seen

    def _on_dispatch(self, job: Job) -> None:
        if self._random.random() < self._regime.redelivered and job.trace != _REDELIVERED:
            delay = self._random.uniform(0, REDELIVERY_SECONDS)
            self._mishaps.add(task := asyncio.create_task(self._redeliver(job, delay)))
            task.add_done_callback(self._mishaps.discard)

    async def _redeliver(self, job: Job, delay: float) -> None:
        """The job comes again, to any worker. Half of the first attempts have died by then."""
        await asyncio.sleep(delay)
        if self._random.random() < 0.5:
            for task in asyncio.all_tasks():
                if task.get_name() == job.message.id:
                    task.cancel()
        message = structs.replace(job.message, context=self._new_context())
        again = Job(message, job.route, _REDELIVERED, job.credit)
        self._random.choice(self._workers).forward("dispatch", again)

    def _new_context(self) -> dict[str, str]:
        """A context of its own keeps a request out of the caches."""
        return self._context | {"delivery": str(next(self._deliveries))}

    def _arrival(self, visit: Visit) -> Arrival:
        """An empty message stands for one that rules or a cache answer: neither needs a model."""
        question, id = visit.question, str(visit.number)
        request = Request("", id, visit.tenant)
        if question:
            request = Request(question.text, id, visit.tenant, id, context=self._new_context())
        return Arrival(request, 0, visit.number, int(visit.at * 1000), ReturnAddress())

    def _drawn_routes(self, longest_encoded: float, pairs: Pairs) -> list[Route]:
        questions = (self._seen.visits[message.offset].question for message, _ in pairs)
        return [question.route for question in questions if question]

    def _see(self, event: Event) -> None:
        """An outcome is written by its attempt's own task, and the reply a moment later."""
        if isinstance(event, Outcome) and event.tier != "faq":
            self._attempts[event.attempt] = attempt = self._seen.current_attempt()
            attempt.seconds_queued = event.queued_milliseconds / 1000
        elif isinstance(event, Reply) and event.tier != "faq":
            attempt = self._attempts.pop(event.attempt)
            attempt.reply, attempt.ended = event, virtual_clock()


def _fetches(visits: list[Visit]) -> Iterator[list[Visit]]:
    batch: list[Visit] = []
    for visit in visits:
        if batch and (len(batch) == FETCH_RECORDS or visit.at > batch[0].at + FETCH_SECONDS):
            yield batch
            batch = []
        batch.append(visit)
    yield batch
