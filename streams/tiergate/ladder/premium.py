"""The one way to the large model, whatever the call is for."""

from functools import partial

from tiergate.budget.customers import CUSTOMER_LIMIT
from tiergate.budget.entries import LANE_OF, UNREACHABLE, Claim, Settlement
from tiergate.budget.ports import Patience, RecordCall
from tiergate.core.events import ClaimMade, PremiumCall, Reason
from tiergate.core.ports import Clock, Completion, Json
from tiergate.ladder.breaker import Breaker, Call
from tiergate.ladder.case import Case
from tiergate.ladder.models import AdmittedModel, Ask, cost_of
from tiergate.ladder.providers import Providers
from tiergate.settings import LadderLimits

# With less than this share of the deadline left, a call would likely waste its grant.
LEAST_SHARE = 0.05


class Premium:
    def __init__(
        self, large: Providers, record_call: RecordCall, limits: LadderLimits, clock: Clock
    ) -> None:
        self.large = large
        self._record_call = record_call
        self._limits = limits
        # While either topic is away, requests degrade at once, and waste no grants.
        self._ledger_breaker = Breaker("the ledger", clock)
        self._audit_breaker = Breaker("the audit log", clock)

    def metered(self, case: Case, reason: Reason) -> Ask:
        return partial(self._ask, case, reason)

    async def _ask(
        self, case: Case, reason: Reason, turns: list[Json], tools: list[Json], until: float
    ) -> Completion:
        # 1. Claim nothing that could not be used.
        if case.fell_from_large:
            return Completion(status="already_failed")
        if not case.may_call():
            return Completion(status=CUSTOMER_LIMIT)
        entered = await self.large.enter(case, turns)
        if isinstance(entered, str):
            return Completion(status=entered)
        model, place = entered
        with place:
            if refusal := self._refusal(case, until):
                return Completion(status=refusal)

            # 2. Read our own claim back as granted, and have the broker acknowledge its reason.
            claim = self._claim(case, reason, model.worst_cost(turns, tools))
            grant, obstacle = await self._get_permission(case, model, place.call, claim, until)

            # 3. Meanwhile the provider may have asked for a pause, or this worker have stalled.
            if obstacle := obstacle or self._obstacle(case, model, place.call, until):
                if grant is not None:
                    # The grant's token is lost. Its money is not, since nothing was sent.
                    case.ledger.append(Settlement(grant, 0, failed=False))
                return Completion(status=obstacle)

            # 4. One call, whatever comes of it.
            assert grant is not None
            case.has_call_in_hand = False
            completion = await model.send(case, place.call, turns, tools, until, grant)
        case.fell_from_large = completion.status != "ok"
        cost = cost_of(completion.usage, model.settings.price)
        case.ledger.append(Settlement(grant, cost, case.fell_from_large or not completion.usage))
        return completion

    def _refusal(self, case: Case, until: float) -> str | None:
        if until - case.now() < LEAST_SHARE * self._limits.deadline_seconds:
            return "out_of_time"
        if self._ledger_breaker.refusal(case.attempt):
            return UNREACHABLE.word
        return "audit_unreachable" if self._audit_breaker.refusal(case.attempt) else None

    def _obstacle(self, case: Case, model: AdmittedModel, call: Call, until: float) -> str | None:
        stopped = model.admission.breaker.refusal(call.sender, call)
        return stopped or ("out_of_time" if case.now() >= until else None)

    async def _get_permission(
        self, case: Case, model: AdmittedModel, call: Call, claim: Claim, until: float
    ) -> tuple[int | None, str | None]:
        """The grant, if there is one, and what forbids the call, if anything does."""
        claiming = self._ledger_breaker.begin(case.attempt)
        recording = self._audit_breaker.begin(case.attempt)
        try:
            verdict = await case.ledger.claim(claim, self._patience(case, until))
            claiming.status = "unreachable" if verdict == UNREACHABLE else "ok"
            lane = LANE_OF[claim.reason]
            case.trace.append(ClaimMade(lane=lane, reason=claim.reason, verdict=verdict.word))
            if verdict.grant is None:
                return None, verdict.word
            if obstacle := self._obstacle(case, model, call, until):
                return verdict.grant, obstacle
            record = self._record(case, model, claim, verdict.grant)
            patience = self._patience(case, until)
            acknowledged = await self._record_call(record, case.message.partition, patience)
            recording.status = "ok" if acknowledged else "unreachable"
            return verdict.grant, None if acknowledged else "audit_unreachable"
        finally:
            self._ledger_breaker.end(claiming)
            self._audit_breaker.end(recording)

    def _patience(self, case: Case, until: float) -> Patience:
        """The broker gets a third of the time at most, so that the call is left its part."""
        return Patience(self._limits.grant_seconds, (until - case.now()) / 3)

    def _claim(self, case: Case, reason: Reason, worst_cost: int) -> Claim:
        case.claims += 1
        tenant, id, received_at = case.message.tenant, case.message.id, case.message.received_at
        is_heavy = not case.offline and not case.customers.take("premium", case.message)
        request = tenant, id, case.attempt, case.claims
        return Claim(*request, reason, received_at, worst_cost, case.has_neighbours, is_heavy)

    def _record(self, case: Case, model: AdmittedModel, claim: Claim, grant: int) -> PremiumCall:
        return PremiumCall(
            tenant=claim.tenant,
            id=claim.id,
            attempt=claim.attempt,
            received_at=claim.received_at,
            at=int(case.clock() * 1000),
            intent=case.route.intent,
            policy=case.policy.version,
            lane=LANE_OF[claim.reason],
            reason=claim.reason,
            round=claim.round,
            grant=grant,
            model=model.settings.model,
            reserved=claim.worst_cost,
            provider=model.settings.name,
        )
