"""What the simulated providers, broker and customers saw. None of it is read from the books."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field

from tiergate.core.events import Lane, PremiumCall, Reply
from tiergate.promotion.virtual_time import virtual_clock
from tiergate.promotion.visits import Visit


@dataclass(slots=True, eq=False)
class Attempt:
    visit: Visit
    began: float
    ended: float | None = None
    reply: Reply | None = None
    seconds_queued: float = 0.0
    # The small model's last answer, if it was fit to be sent.
    sound_draft: str | None = None
    wanted_large: bool = False
    large_answered: bool = False
    # The audit record that the broker has acknowledged, until a call uses it up.
    acknowledged: PremiumCall | None = None


@dataclass(slots=True)
class BilledCall:
    """One request that reached the large model's provider."""

    visit: Visit
    at: float
    record: PremiumCall | None
    failed: bool = False
    throttled: bool = False
    cost: int = 0


# asyncio formats the result of a run as it restores its signal handler, and this one is huge.
@dataclass(repr=False)
class Sightings:
    visits: list[Visit]
    attempts: list[Attempt] = field(default_factory=list)
    calls: list[BilledCall] = field(default_factory=list)
    cost_of_other_models: int = 0
    verdicts: Counter[tuple[Lane, str]] = field(default_factory=Counter)
    _by_task: dict[object, Attempt] = field(default_factory=dict)

    def current_attempt(self) -> Attempt:
        """Each attempt is a task named after its request, so a port learns whom it serves without
        asking the code under test."""
        task = asyncio.current_task()
        if task not in self._by_task:
            assert task
            self._by_task[task] = Attempt(self.visits[int(task.get_name())], virtual_clock())
            self.attempts.append(self._by_task[task])
        return self._by_task[task]

    def first_replies(self) -> dict[Visit, Reply]:
        """A reader keeps the first reply to each request."""
        answered = [(each.ended, each.visit, each.reply) for each in self.attempts if each.ended]
        answered.sort(key=lambda each: each[0], reverse=True)
        return {visit: reply for _, visit, reply in answered if reply}
