"""The ledger and the audit log on virtual time, with a round trip that can be lost."""

import asyncio
from random import Random

from tiergate.budget.entries import LANE_OF, UNREACHABLE, Claim, Verdict
from tiergate.budget.local import LocalLedger
from tiergate.budget.ports import Patience
from tiergate.core.events import PremiumCall
from tiergate.promotion.regimes import Regime
from tiergate.promotion.sightings import Sightings
from tiergate.promotion.virtual_time import virtual_clock
from tiergate.settings import Settings

ROUND_TRIP_SECONDS = 0.005


class VirtualBroker(LocalLedger):
    def __init__(self, settings: Settings, regime: Regime, seen: Sightings, seed: int) -> None:
        super().__init__(settings.budget, virtual_clock, settings.tenant_budgets)
        self._unanswered = regime.unanswered
        self._seen = seen
        self._random = Random(seed)

    async def claim(self, claim: Claim, patience: Patience) -> Verdict:
        self._seen.current_attempt().wanted_large |= claim.reason != "judge"
        verdict = await super().claim(claim, patience)
        self._seen.verdicts[LANE_OF[claim.reason], verdict.word] += 1
        return verdict if await self._answers(patience) else UNREACHABLE

    async def record_call(self, record: PremiumCall, partition: int, patience: Patience) -> bool:
        acknowledged = await self._answers(patience)
        self._seen.current_attempt().acknowledged = record if acknowledged else None
        return acknowledged

    async def _answers(self, patience: Patience) -> bool:
        timeout = min(patience.silence, patience.at_most)
        answers = timeout >= ROUND_TRIP_SECONDS and self._random.random() >= self._unanswered
        await asyncio.sleep(ROUND_TRIP_SECONDS if answers else timeout)
        return answers
