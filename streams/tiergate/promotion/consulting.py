"""Learning's calls to the large model: each has a grant from the offline lane, and is audited."""

import time
from collections import Counter

from tiergate.budget.books import DAY
from tiergate.budget.entries import limits_of
from tiergate.core.message import Message, Route
from tiergate.kafka.ledger import read_books
from tiergate.policy.policy import Policy
from tiergate.promotion.offline import Offline, RunEnds, calls_of
from tiergate.settings import Settings

USUAL_CALLS = 40


class Consulting:
    """With no `run`, or once one call has shown that the next would fail too, it calls nothing."""

    def __init__(self, run: Offline | None) -> None:
        self._run = run
        self.calls = 0
        self.stopped: str | None = None
        # The status of each call that gave no text.
        self.failures = Counter[str]()

    async def ask(self, tenant: str, policy: Policy, prompt: str, text: str) -> str | None:
        if self.stopped or not self._run:
            return None
        # The call is about many requests, so it has an id of its own, and is its own sender.
        id = f"learn-{next(self._run.engine.runner.attempts)}"
        language = policy.pack.general.language
        message = Message(tenant=tenant, id=id, text="", question="", language=language)
        case = self._run.case(message, Route("large"), policy, "learn")
        turns = [{"role": "system", "content": prompt}, {"role": "user", "content": text}]
        try:
            completion = await self._run.ask_large(case, turns)
        except RunEnds as end:
            self.stopped = end.cause
            return None
        finally:
            self.calls += len(calls_of(case))
        if completion.status != "ok":
            self.failures[completion.status] += 1
            return None
        return completion.text


async def usual_calls(settings: Settings) -> int:
    """A schedule must not leave `gate` without grants, so it stops at half of the day's."""
    books = await read_books(settings.kafka)
    used = books.offline_today if books.now // DAY == time.time() * 1000 // DAY else 0
    daily = (books.limits or limits_of(settings.budget)).offline_daily
    return max(0, min(USUAL_CALLS, (daily + 1) // 2 - used))
