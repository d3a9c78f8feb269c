"""Simulated models and tools on virtual time. The large model's provider counts every call."""

import math
from asyncio import sleep
from collections import defaultdict
from functools import partial
from random import Random

from tiergate.core.events import Size
from tiergate.core.ports import Chat, Completion, Json, ToolCall, ToolRequest, ToolResult, Usage
from tiergate.ladder.confidence import JUDGE_PROMPT, Draft
from tiergate.ladder.models import cost_of
from tiergate.promotion.regimes import Regime
from tiergate.promotion.sightings import BilledCall, Sightings
from tiergate.promotion.virtual_time import virtual_clock
from tiergate.promotion.visits import LOUD, LOUD_DOUBT_SHARE
from tiergate.sandbox.provider import BYTES_A_TOKEN
from tiergate.settings import Model, Provider, Settings

SURE, UNSURE, WRONG = "A sound answer.", "A hesitant answer.", "A made-up answer. (ref. 73914)"
# What becomes of a small call that is not good enough.
DOUBTS = (*[UNSURE] * 7, WRONG, "error", "hang")
# The share of the calls with tools in which the model asks for one, and needs another round.
TOOL_ROUND_SHARE = 0.05
QUICK_SECONDS = 0.03
RETRY_AFTER_SECONDS = 1.0
# Beside a noisy neighbour, a provider takes this many times the calls that the budget allows.
HEADROOM = 1.2
# In an outage, as shares of the run: when the hanging begins, when the errors do, and their end.
OUTAGE = 0.4, 0.5, 0.6


class VirtualModels:
    def __init__(self, settings: Settings, regime: Regime, seen: Sightings, seed: int) -> None:
        self._traffic = traffic = settings.gate.traffic
        self._regime = regime
        self._seen = seen
        self._random = Random(seed)
        escalated = traffic.small_share * traffic.doubt_share
        demand = traffic.large_share + traffic.unknown_share + escalated
        self._calls_per_second = traffic.requests_per_second * demand / 2
        self._most_room, first_room = max(1, self._calls_per_second), 1.0
        if regime.noisy:
            escalation, routed = settings.budget.escalation, settings.budget.routed
            earned = traffic.requests_per_second * (escalation.rate + routed.rate)
            self._calls_per_second = HEADROOM * (earned + routed.hourly_allowance / 3600)
            bursts = escalation.burst + routed.burst + earned
            self._most_room = first_room = HEADROOM * bursts
        # For each provider of the large model: the calls that it would take, and as of when.
        self._rooms = defaultdict[str, tuple[float, float]](lambda: (first_room, virtual_clock()))
        self._outage = [seen.visits[int(share * len(seen.visits))].at for share in OUTAGE]

    def chat(self, size: Size, model: Provider) -> Chat:
        return partial(self._large if size == "large" else self._cheap, model)

    async def call_tool(self, call: ToolCall, seconds: float) -> ToolResult:
        await sleep(min(seconds, QUICK_SECONDS))
        return ToolResult("ok", '{"found":true}')

    async def own_signal(self, draft: Draft, seconds: float) -> bool:
        """Stands in for the user's function, which could make nothing of simulated answers."""
        return draft.answer != UNSURE

    async def _cheap(
        self, model: Provider, turns: list[Json], tools: list[Json], seconds: float
    ) -> Completion:
        attempt = self._seen.current_attempt()
        doubts = self._traffic.doubt_share * self._regime.worse
        doubtful = self._random.random() < (
            LOUD_DOUBT_SHARE if attempt.visit.tenant == LOUD else doubts
        )
        fate = self._random.choice(DOUBTS) if doubtful and not _is_judging(turns) else SURE
        completion, takes = self._respond(model, fate, turns, tools, self._traffic.small_seconds)
        self._seen.cost_of_other_models += cost_of(completion.usage, model.price)
        await sleep(min(takes, seconds))
        completion = completion if takes <= seconds else Completion(status="timeout")
        if not _is_judging(turns):
            attempt.sound_draft = completion.text if completion.text in (SURE, UNSURE) else None
        return completion

    async def _large(
        self, model: Provider, turns: list[Json], tools: list[Json], seconds: float
    ) -> Completion:
        attempt = self._seen.current_attempt()
        call = BilledCall(attempt.visit, virtual_clock(), attempt.acknowledged)
        attempt.acknowledged = None
        self._seen.calls.append(call)
        failing = self._random.random() < self._regime.large_failing
        fate = self._random.choice(("error", "hang")) if failing else SURE
        call.throttled = (self._regime.throttled or self._regime.noisy) and not self._has_room(
            model
        )
        fate = "throttled" if call.throttled else fate
        completion, takes = self._respond(model, fate, turns, tools, self._traffic.large_seconds)
        # The call is billed even if the caller has stopped waiting.
        call.cost = cost_of(completion.usage, model.price)
        call.failed = takes > seconds or completion.status != "ok"
        await sleep(min(takes, seconds))
        if not _is_judging(turns):
            attempt.wanted_large = True
            attempt.large_answered = not call.failed and not completion.tool_requests
        return completion if takes <= seconds else Completion(status="timeout")

    def _has_room(self, model: Provider) -> bool:
        (room, since), now = self._rooms[model.name], virtual_clock()
        room = min(room + (now - since) * self._calls_per_second, self._most_room)
        self._rooms[model.name] = room - (room >= 1), now
        return room >= 1

    def _respond(
        self, model: Provider, fate: str, turns: list[Json], tools: list[Json], usual: float
    ) -> tuple[Completion, float]:
        """The response, and the seconds that it takes."""
        hangs_from, fails_from, until = self._outage
        # Only a size's first provider is a Model.
        if (
            self._regime.outage
            and isinstance(model, Model)
            and hangs_from <= virtual_clock() < until
        ):
            fate = "hang" if virtual_clock() < fails_from else "error"
        if fate == "throttled":
            return Completion(status=fate, retry_after=RETRY_AFTER_SECONDS), QUICK_SECONDS
        if fate == "error":
            return Completion(status="server_error"), QUICK_SECONDS
        read = sum(len(turn["content"].encode()) for turn in turns) // BYTES_A_TOKEN
        written = min(self._traffic.answer_tokens, model.max_tokens)
        completion = Completion(text=fate, finish="stop", probability=float(fate != UNSURE))
        if _is_judging(turns):
            completion.text, written = "NO" if WRONG in turns[-1]["content"] else "YES", 1
        elif tools and self._random.random() < TOOL_ROUND_SHARE:
            completion.text, completion.turn = "", {"role": "assistant", "content": ""}
            completion.tool_requests = [ToolRequest("1", tools[0]["function"]["name"], "{}")]
        completion.usage = Usage(read, written)
        return completion, math.inf if fate == "hang" else usual * self._random.uniform(0.7, 1.3)


def _is_judging(turns: list[Json]) -> bool:
    return bool(turns[0]["content"] == JUDGE_PROMPT)
