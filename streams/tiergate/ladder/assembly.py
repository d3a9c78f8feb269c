"""Puts a ladder together from its settings and from what it may call."""

from collections.abc import Callable
from dataclasses import dataclass

from tiergate.budget.ports import RecordCall
from tiergate.cache.results import ToolResults
from tiergate.core.errors import TiergateError
from tiergate.core.events import Size
from tiergate.core.ports import CallTool, Chat, Clock
from tiergate.ladder.admission import Admission
from tiergate.ladder.breaker import Breaker
from tiergate.ladder.calling import Caller
from tiergate.ladder.confidence import Signal, Verifier
from tiergate.ladder.models import AdmittedModel
from tiergate.ladder.premium import Premium
from tiergate.ladder.providers import Providers
from tiergate.ladder.steps import Ladder
from tiergate.ladder.tools import Toolboxes
from tiergate.settings import Model, Provider, Settings
from tiergate.state.invalidations import Invalidation, Invalidations

# Each probe of the large model costs a grant and its reservation, so they come further apart.
LARGE_PROBE_SECONDS = 300
# A request for the large model has the small one to fall to, so few of them wait: this many for
# each place. A slow large model then cannot fill the dispatch stage with its queue.
LARGE_QUEUE_A_PLACE = 4


@dataclass(frozen=True, kw_only=True)
class Callees:
    """All that a ladder calls: over HTTP and Kafka in a worker, and scripted in a simulation."""

    chat: Callable[[Size, Provider], Chat]
    call_tool: CallTool
    record_call: RecordCall
    own_signal: Signal | None = None


def assemble(
    settings: Settings,
    callees: Callees,
    invalidations: Invalidations,
    announce: Callable[[Invalidation], object],
    clock: Clock,
) -> Ladder:
    models, limits = settings.models, settings.ladder
    if not models.small:
        raise TiergateError("settings: models.small is missing; give its base_url and model")

    def admitted(size: Size, provider: Provider, has_peers: bool) -> AdmittedModel:
        name = f"the {size} model" + (f" at {provider.name}" if has_peers else "")
        places, chat = provider.max_in_flight, callees.chat(size, provider)
        if size == "large":
            breaker = Breaker(name, clock, LARGE_PROBE_SECONDS)
            admission = Admission(breaker, places, LARGE_QUEUE_A_PLACE * places)
            fair_seconds = limits.deadline_seconds / 4
        else:
            admission = Admission(Breaker(name, clock), places)
            fair_seconds = limits.small_seconds / 2
        return AdmittedModel(size, provider, chat, admission, fair_seconds, has_peers)

    def providers(size: Size, model: Model) -> Providers:
        return Providers([admitted(size, p, bool(model.providers)) for p in model.every_provider])

    premium = None
    if models.large:
        premium = Premium(providers("large", models.large), callees.record_call, limits, clock)
    own_judge = providers("judge", models.judge) if models.judge else None
    verifier = Verifier(settings.confidence, own_judge, premium, callees.own_signal)
    results = ToolResults(settings.cache.tool_results, invalidations, clock)
    toolboxes = Toolboxes(settings, Caller(callees.call_tool, results, announce), clock)
    return Ladder(limits, providers("small", models.small), premium, verifier, toolboxes)
