"""Chooses the requests of a shadow run: different questions that the small model would get."""

import asyncio
import random
import time
from collections.abc import Sequence

from msgspec import structs

from tiergate.budget.local import LocalLedger
from tiergate.core.acks import Ack
from tiergate.core.arrivals import Arrival, Rejection
from tiergate.core.digest import digest
from tiergate.core.errors import TiergateError
from tiergate.core.events import DEFAULT_TENANT, Request
from tiergate.engine.decisions import Asked
from tiergate.engine.local import LocalPipeline
from tiergate.engine.ports import Job, Sink, Stage
from tiergate.engine.stages import Engine, Ports
from tiergate.kafka.batches import Batch
from tiergate.kafka.codecs import encode
from tiergate.kafka.erasures import read_erasures
from tiergate.kafka.intake import Intake
from tiergate.kafka.registry import TIMEOUT_SECONDS
from tiergate.kafka.tail import Fetched, Record, tail
from tiergate.kafka.topics import Topics
from tiergate.policy.catalogue import Catalogue
from tiergate.promotion.offline import Offline
from tiergate.routing.configured import configured_encoder
from tiergate.routing.finder import RouteFinder
from tiergate.settings import Kafka, Settings
from tiergate.state.erasures import Erasures

# So many runs of records are spread evenly over each partition, so a long topic is not read whole.
RUNS = 20
RUN_RECORDS = 250
# More samples are gathered than are wanted, since some turn out to need no model.
GATHERED_FOR_ONE = 3


async def sample_traffic(
    run: Offline, given: Sequence[Request] | None, wanted: int, seed: int | None
) -> tuple[str, list[Asked]]:
    """Where the requests are from, and the requests in random order."""
    settings, catalogue = run.settings, run.engine.runner.catalogue
    if given:
        source, records = "the file", _as_records(given)
    else:
        source, records = await _from_topic(settings.kafka)
    is_traffic = bool(records and not given)
    if not records and settings.sandbox:
        source, records = "the pack's examples", _as_records(_examples(catalogue))
    if not records:
        raise TiergateError(f"{source} holds no requests to sample; give some with --file")
    random.Random(seed).shuffle(records)
    intake = Intake(settings.kafka, run.outbox, run.engine.serves)
    arrivals = await intake.read(Batch(0, records, {}), registry_seconds=TIMEOUT_SECONDS)
    if is_traffic:
        erasures = await read_erasures(settings.kafka)
        arrivals = [each for each in arrivals if not _is_erased(each, erasures)]
    # On a loop of its own: classifying takes seconds, and this loop is following the ledger.
    gathering = _for_the_small_model(arrivals, wanted, settings, catalogue)
    return source, await asyncio.to_thread(asyncio.run, gathering)


class _UpToDispatch(LocalPipeline):
    """Keeps each job that would go to the small model, and calls nothing."""

    samples: dict[bytes, Job]

    def forward(self, stage: Stage, job: Job) -> Ack:
        if stage != "dispatch":
            return super().forward(stage, job)
        message = job.message
        # A repeat tells nothing new, and would make the interval narrower than it is.
        if job.route.tier == "small" and not message.fragment:
            self.samples[digest(message.tenant, message.question, message.history)] = job
        return self.stored


async def _for_the_small_model(
    arrivals: list[Arrival | Rejection], wanted: int, settings: Settings, catalogue: Catalogue
) -> list[Asked]:
    routes = RouteFinder(settings, configured_encoder(settings), catalogue)

    def engine(sink: Sink) -> Engine:
        ledger = LocalLedger(settings.budget, time.time)
        ports = Ports(clock=time.time, sink=sink, ledger=ledger, find_routes=routes)
        return Engine(settings, catalogue, ports)

    samples: dict[bytes, Job] = {}
    for start in range(0, len(arrivals), RUN_RECORDS):
        # A new engine each time, since one that has run for long takes old requests for a backlog.
        pipeline = _UpToDispatch(engine, lambda _: None)
        pipeline.samples = samples
        pipeline.submit([_alone(each) for each in arrivals[start : start + RUN_RECORDS]])
        await pipeline.drain()
        if len(samples) >= GATHERED_FOR_ONE * wanted:
            break
    policies = (catalogue.get(job.message.tenant) for job in samples.values())
    pairs = zip(samples.values(), policies, strict=True)
    return [(job.message, job.route, policy) for job, policy in pairs if policy]


def _is_erased(arrival: Arrival | Rejection, erasures: Erasures) -> bool:
    if isinstance(arrival, Rejection):
        return False
    request = arrival.request
    ids = str(request.tenant), request.customer_id, request.conversation_id
    return erasures.covers_request(*ids, arrival.received_at)


def _alone(arrival: Arrival | Rejection) -> Arrival | Rejection:
    """The request as a conversation of its own, so that it waits for no other sample."""
    if isinstance(arrival, Rejection):
        return arrival
    own = f"{arrival.partition}-{arrival.offset}"
    return structs.replace(arrival, request=structs.replace(arrival.request, conversation_id=own))


async def _from_topic(kafka: Kafka) -> tuple[str, list[Record]]:
    topic, found = Topics(kafka.prefix).requests, list[Record]()
    async with tail(kafka, topic) as log:
        for partition, held in (await log.extents()).items():
            for start in range(0, len(held), max(RUN_RECORDS, len(held) // RUNS)):
                async for records in log.within(partition, held[start : start + RUN_RECORDS]):
                    found += records
    return f"topic {topic}", found


def _examples(catalogue: Catalogue) -> list[Request]:
    tenant = next(iter(catalogue.named), DEFAULT_TENANT)
    policy = catalogue.get(tenant)
    assert policy
    return [Request(text, tenant=tenant, customer_id="c1") for text, _ in policy.pack.examples()]


def _as_records(requests: Sequence[Request]) -> list[Record]:
    return [Fetched("file", 0, n, 0, None, encode(request)) for n, request in enumerate(requests)]
