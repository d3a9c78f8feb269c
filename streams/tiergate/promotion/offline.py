"""A worker's own engine, for work that no customer waits for.

It publishes no answer, runs no write, and draws on the offline lane.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial

from msgspec import structs

from tiergate.agents.connections import real_callees, writers
from tiergate.budget.entries import MILLION, limits_of
from tiergate.core.errors import TiergateError
from tiergate.core.events import ModelUse, Reason
from tiergate.core.message import Message, Route
from tiergate.core.ports import Completion, Json
from tiergate.engine.local import LocalPipeline
from tiergate.engine.ports import Sink
from tiergate.engine.stages import Engine, Ports
from tiergate.kafka.ledger import caught_up
from tiergate.kafka.outbox import Outbox
from tiergate.ladder.case import Case
from tiergate.ladder.confidence import judge_turns, yes_or_no
from tiergate.policy.catalogue import load_catalogue
from tiergate.policy.policy import Policy
from tiergate.promotion.agreement import AGREEMENT_PROMPT, agree_in_figures, are_same_words
from tiergate.sandbox.standins import simulated_providers, with_standins
from tiergate.settings import Settings
from tiergate.upstream.endpoints import chat_endpoint
from tiergate.upstream.markup import data_in

HALF_OF_LANE = "half_of_lane"
_BUDGET_IS_SPENT = frozenset(
    {HALF_OF_LANE, "lane_empty", "minute_ceiling", "day_ceiling", "month_ceiling", "bill_ceiling"}
)
# After one of these causes, the next sample would fare no better.
ENDS_A_RUN = (
    _BUDGET_IS_SPENT
    | {"too_old", "no_limits", "ledger_unreachable", "audit_unreachable"}
    | {"out_of_money", "misconfigured", "breaker_open"}
)
LONGEST_PAUSE_SECONDS = 10


class RunEnds(Exception):
    def __init__(self, cause: str) -> None:
        self.cause = cause


class Offline:
    def __init__(self, settings: Settings, engine: Engine, outbox: Outbox, simulated: bool) -> None:
        self.settings, self.engine, self.outbox = settings, engine, outbox
        self.simulated = simulated
        self._cases: list[Case] = []

    def case(self, message: Message, route: Route, policy: Policy, reason: Reason) -> Case:
        # The ledger refuses old requests, and this is a new one about an old message.
        message = structs.replace(message, received_at=int(time.time() * 1000))
        case = self.engine.case(message, route, policy, self.engine.runner.ledger)
        case.offline = reason
        self._cases.append(case)
        return case

    async def ask_large(self, case: Case, turns: list[Json]) -> Completion:
        """Unlike a customer, this can sit out a short pause before it claims."""
        premium, give_up_at = self.engine.ladder.premium, time.time() + LONGEST_PAUSE_SECONDS
        assert premium and case.offline
        while (refusal := premium.large.refusal(case)) and refusal != "out_of_money":
            if time.time() > give_up_at:
                raise RunEnds(refusal)
            await asyncio.sleep(0.1)
        completion = await premium.metered(case, case.offline)(turns, [], self._deadline(case))
        if completion.status in ENDS_A_RUN and not self._has_another_provider(case, completion):
            raise RunEnds(completion.status)
        return completion

    async def agrees(self, case: Case, reference: str, answer: str) -> bool | None:
        """Whether the answer says what the large model's does. None if the verifier cannot tell."""
        if are_same_words(reference, answer):
            return True
        if self.settings.gate.verifier == "figures":
            return agree_in_figures(reference, answer)
        material = {"customer": case.message.text, "reference": reference, "answer": answer}
        turns = judge_turns(AGREEMENT_PROMPT, material)
        if judge := self.engine.ladder.verifier.own_judge:
            return yes_or_no(await judge.unmetered(case)(turns, [], self._deadline(case)))
        return yes_or_no(await self.ask_large(case, turns))

    def premium_spend(self) -> tuple[int, float]:
        """This run's calls to the large model, and their reported cost."""
        calls = [call for case in self._cases for call in calls_of(case) if call.size == "large"]
        return len(calls), sum(call.cost for call in calls) / MILLION

    def _has_another_provider(self, case: Case, failed: Completion) -> bool:
        """One provider's bad key or empty account ends no run while another may still answer."""
        premium, calls = self.engine.ladder.premium, calls_of(case)
        if not (premium and calls and calls[-1].status == failed.status):
            return False
        others = [it for it in premium.large.models if it.settings.name != calls[-1].provider]
        return not all(it.refusal(case) for it in others)

    def _deadline(self, case: Case) -> float:
        return case.now() + self.settings.ladder.deadline_seconds


def is_a_fault(stopped: str | None) -> bool:
    """A run that the budget stopped has not failed."""
    return stopped is not None and stopped not in _BUDGET_IS_SPENT


def calls_of(case: Case) -> list[ModelUse]:
    return [each for each in case.trace if isinstance(each, ModelUse)]


def is_reference(completion: Completion) -> bool:
    """Only a whole answer is fit to measure another against."""
    return completion.status == "ok" and bool(completion.text) and not completion.was_cut


@asynccontextmanager
async def offline(settings: Settings, for_data: bool = False) -> AsyncIterator[Offline]:
    """With `for_data` a model may answer in JSON, which a customer would never be shown."""
    if not settings.models.large:
        raise TiergateError(
            "settings: models.large is missing, so there is nothing to compare with"
        )
    simulated = bool(simulated_providers(settings))
    async with AsyncExitStack() as stack:
        catalogue = load_catalogue(settings)
        if settings.sandbox:
            settings = await stack.enter_async_context(with_standins(settings))
        outbox, kafka_sink, ledger = await stack.enter_async_context(writers(settings.kafka))
        reader = await stack.enter_async_context(caught_up(settings.kafka))
        # Trying out a policy must not put its budget in force over the workers'.
        if not reader.state.books.limits:
            await ledger.propose(limits_of(settings.budget, settings.tenant_budgets), reader)
        stack.callback(asyncio.create_task(ledger.follow(reader)).cancel)
        callees = real_callees(settings, kafka_sink)
        if for_data:
            callees = replace(callees, chat=partial(chat_endpoint, settings, find=data_in))

        def engine(sink: Sink) -> Engine:
            ports = Ports(clock=time.time, sink=sink, ledger=ledger, callees=callees)
            return Engine(settings, catalogue, ports)

        built = LocalPipeline(engine, lambda _: None).engine
        stack.callback(built.bill.close)
        yield Offline(settings, built, outbox, simulated)
