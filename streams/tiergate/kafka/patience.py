"""Waits for the broker, without blaming it for this worker's own delays."""

import asyncio
import math
from typing import Any

from tiergate.budget.ports import Patience

TICK_SECONDS = 0.05


async def heard_back(answer: asyncio.Future[Any], patience: Patience) -> bool:
    """Whether the broker answered in time. Its silence is counted in ticks, not in seconds: in a
    backlog each turn of the loop is long, which stretches the round trip and the ticks alike."""
    loop = answer.get_loop()
    give_up_at = loop.time() + patience.at_most
    for _ in range(math.ceil(patience.silence / TICK_SECONDS)):
        if answer.done() or (left := give_up_at - loop.time()) <= 0:
            break
        await asyncio.wait([answer], timeout=min(TICK_SECONDS, left))
    return answer.done()
