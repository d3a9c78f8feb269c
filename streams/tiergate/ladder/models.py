"""One provider's model behind its admission, with each call written into the request's trace."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from msgspec import json

from tiergate.core.events import ModelUse, Size
from tiergate.core.ports import Chat, Completion, Json, Usage
from tiergate.ladder.admission import Admission
from tiergate.ladder.breaker import Call
from tiergate.ladder.case import Case
from tiergate.ladder.contact_hiding import Placeholders
from tiergate.settings import Price, Provider
from tiergate.settings.upstreams import TEMPLATE_TOKENS

# One way to ask a model: given the chat's turns, the tools, and the moment by which to be done.
Ask = Callable[[list[Json], list[Json], float], Awaitable[Completion]]


class ToolLoopTurns(list[Json]):
    """Turns that include tool calls made by the provider named `provider`.

    Only that provider can continue them: DeepSeek rejects a tool call without its own
    `reasoning_content`, and Gemini one without its own signature. Any other provider is sent
    `build_portable_turns()`, which has no tool calls and holds the results in the system prompt.
    """

    def __init__(
        self, turns: list[Json], provider: str, build_portable_turns: Callable[[], list[Json]]
    ) -> None:
        super().__init__(turns)
        self.provider, self.build_portable_turns = provider, build_portable_turns


def cost_of(usage: Usage | None, price: Price | None) -> int:
    if not usage or not price:
        return 0
    return math.ceil(
        (usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens) * price.input
        + usage.cached_tokens * price.get_cache_read_price()
        + usage.cache_write_tokens * price.get_cache_write_price()
        + usage.output_tokens * price.output
    )


@dataclass(frozen=True, eq=False)
class AdmittedModel:
    size: Size
    settings: Provider
    chat: Chat
    admission: Admission
    # A timeout with less time than this is not held against the model.
    fair_seconds: float
    # Whether its size of model has other providers.
    has_peers: bool = False

    def refusal(self, case: Case) -> str | None:
        return self.admission.breaker.refusal(case.message.sender)

    def worst_cost(self, turns: list[Json], tools: list[Json]) -> int:
        """Return an upper bound on the cost, in millionths: one input token per byte of `turns`
        and `tools`, at the highest input price, plus `max_tokens` of output."""
        if not (price := self.settings.price):
            return 0
        turns = self._adapt_turns(turns)
        turns = Placeholders(turns).turns if self.settings.hide_contacts else turns
        most_input = len(json.encode((turns, tools))) + TEMPLATE_TOKENS
        input_price = max(price.input, price.get_cache_read_price(), price.get_cache_write_price())
        return math.ceil(most_input * input_price + self.settings.max_tokens * price.output)

    async def send_on_the_bill(
        self, case: Case, call: Call, turns: list[Json], tools: list[Json], until: float
    ) -> Completion:
        """As `send`, for a model that needs no grant, unless a limit forbids the call."""
        price, cost = self.settings.price, None
        settle = await case.reserve(self.size, self.worst_cost(turns, tools))
        if isinstance(settle, str):
            return Completion(status=settle)
        try:
            # Waiting for a lease may have taken the time that was left.
            if case.now() >= until:
                cost = 0
                return Completion(status="out_of_time")
            completion = await self.send(case, call, turns, tools, until)
            cost = cost_of(completion.usage, price) if completion.usage else None
            return completion
        finally:
            settle(cost)

    async def send(
        self,
        case: Case,
        call: Call,
        turns: list[Json],
        tools: list[Json],
        until: float,
        grant: int | None = None,
    ) -> Completion:
        """Makes exactly one call to the model, for a request that holds a place."""
        assert self.size != "large" or grant is not None, "a premium call needs a grant"
        began = case.now()
        completion = await self.chat(self._adapt_turns(turns), tools, until - began)
        completion.provider = self.settings.name
        if completion.status == "timeout" and until - began < self.fair_seconds:
            completion.status = "out_of_time"
        call.status, call.retry_after = completion.status, completion.retry_after
        usage = completion.usage or Usage(0, 0)
        case.trace.append(
            ModelUse(
                size=self.size,
                model=self.settings.model,
                status=completion.status,
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cost=cost_of(completion.usage, self.settings.price),
                milliseconds=round((case.now() - began) * 1000),
                probability=completion.probability,
                grant=grant,
                provider=self.settings.name,
            )
        )
        return completion

    def _adapt_turns(self, turns: list[Json]) -> list[Json]:
        if isinstance(turns, ToolLoopTurns) and turns.provider != self.settings.name:
            return turns.build_portable_turns()
        return turns
