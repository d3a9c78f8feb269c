"""What the engine needs from the world: the time, models and tools.

A worker gives it HTTP, and a simulation gives it scripts. Each call is told how many seconds it
has, keeps to them, and returns a status where it might have raised.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct

from tiergate.core.events import Arguments

Clock = Callable[[], float]
# A JSON object as a provider takes it: a turn of a chat, or the description of a tool.
Json = dict[str, Any]


class Usage(Struct, frozen=True, gc=False):
    """`cached_tokens` and `cache_write_tokens` are disjoint subsets of `input_tokens`."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    cache_write_tokens: int = 0


class ToolRequest(Struct, frozen=True):
    id: str
    name: str
    arguments: str


class Completion(Struct, kw_only=True, gc=False):
    """`status` is ok, or a fixed code for the fault: never the provider's own words."""

    status: str = "ok"
    text: str = ""
    tool_requests: list[ToolRequest] = []
    turn: Json = {}
    finish: str | None = None
    probability: float | None = None
    usage: Usage | None = None
    retry_after: float | None = None
    # The name of the provider that was called, set by the ladder.
    provider: str | None = None

    @property
    def was_cut(self) -> bool:
        return self.finish not in ("stop", None)


class ToolCall(Struct, frozen=True, kw_only=True, gc=False):
    """What a tool is given. Only `arguments` can come from a model or from the customer's words."""

    tool: str
    tenant: str
    customer_id: str | None
    context: dict[str, str]
    arguments: Arguments
    idempotency_key: str | None


class ToolResult(Struct, frozen=True, gc=False):
    """`status` is ok, not_found, declined, or a fault. `body` is JSON, for the model."""

    status: str
    body: str = ""
    retry_after: float | None = None


Chat = Callable[[list[Json], list[Json], float], Awaitable[Completion]]
CallTool = Callable[[ToolCall, float], Awaitable[ToolResult]]
