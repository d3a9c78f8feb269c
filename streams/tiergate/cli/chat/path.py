"""The steps that a request took. A reply does not carry them, so they come from the audit log."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from tiergate.analytics.audit import AuditLog
from tiergate.core.events import Outcome
from tiergate.settings import Kafka

# An outcome is published before its reply. If it is this much later, the reply is shown without it.
LATE_SECONDS = 2


def steps_of(outcome: Outcome) -> str:
    used = [*(use.tool for use in outcome.tools), *outcome.sources]
    return " + ".join([" → ".join(outcome.path), *used])


class Paths:
    """The steps of the requests that it was told to expect."""

    def __init__(self) -> None:
        self._steps: dict[str, asyncio.Future[str]] = {}

    def expect(self, id: str) -> None:
        self._steps[id] = asyncio.get_running_loop().create_future()

    def note(self, outcome: Outcome) -> None:
        if (steps := self._steps.get(outcome.id)) and not steps.done():
            steps.set_result(steps_of(outcome))

    async def take(self, id: str) -> str | None:
        await asyncio.wait([self._steps[id]], timeout=LATE_SECONDS)
        steps = self._steps.pop(id)
        return steps.result() if steps.done() else None


@asynccontextmanager
async def following_paths(kafka: Kafka) -> AsyncIterator[Paths]:
    paths, following = Paths(), asyncio.Event()

    async def follow() -> None:
        async with aclosing(AuditLog(kafka).live()) as batches:  # type: ignore[type-var]
            async for records in batches:
                following.set()
                for record in records:
                    if isinstance(record, Outcome):
                        paths.note(record)

    task = asyncio.create_task(follow())
    # Whoever may not read the audit log can still chat, and is shown no steps.
    task.add_done_callback(lambda _: following.set())
    try:
        await following.wait()
        yield paths
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
