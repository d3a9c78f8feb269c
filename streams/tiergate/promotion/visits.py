"""Simulated traffic: the pack's own examples, in the mix and at the pace that the settings give."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from random import Random

from tiergate.core.errors import TiergateError
from tiergate.core.events import DEFAULT_TENANT
from tiergate.core.message import Route
from tiergate.policy.catalogue import Catalogue
from tiergate.policy.pack import OUT_OF_SCOPE
from tiergate.policy.policy import Policy
from tiergate.promotion.virtual_time import START
from tiergate.settings import Settings
from tiergate.settings.promotion import Traffic
from tiergate.text.language import language_of
from tiergate.text.normalise import normalise

LOUD = "the-loud-tenant"
LOUD_SHARE = 0.5
# Of the loud tenant's requests, the hard ones; and of its others, those that are doubted.
LOUD_HARD_SHARE, LOUD_DOUBT_SHARE = 0.6, 0.5
QUIET_TENANTS = [f"quiet-tenant-{number}" for number in range(10)]
# The most of each lane's rate that the quiet tenants ask for. Tool rounds add a little.
QUIET_DEMAND = 0.4


@dataclass(frozen=True, slots=True)
class Question:
    tenant: str
    policy: Policy
    text: str
    language: str
    route: Route


@dataclass(frozen=True, slots=True, eq=False)
class Visit:
    """One simulated request. `question` is None if rules or a cache answer it."""

    number: int
    at: float
    question: Question | None
    tenant: str


def visits(catalogue: Catalogue, traffic: Traffic, count: int, seed: int) -> list[Visit]:
    """Requests at random moments. Tiers are drawn, not classified, since only cost is measured."""
    questions = list(_questions(catalogue))
    small = [each for each in questions if each.route.tier == "small"]
    large = [each for each in questions if each.route.tier == "large" and each.route.intent]
    unknown = [each for each in questions if not each.route.intent]
    # A pack with no intent of a tier sends nothing to it.
    shares = [traffic.small_share * bool(small), traffic.large_share * bool(large)]
    shares.append(traffic.unknown_share)
    if not any(shares):
        raise TiergateError("gate.traffic sends no request to a model, so there is nothing to test")
    random = Random(seed)
    pools = random.choices([small, large, unknown, []], [*shares, max(0, 1 - sum(shares))], k=count)
    times = accumulate(random.expovariate(traffic.requests_per_second) for _ in pools)
    drawn = [random.choice(pool or questions) for pool in pools]
    return [
        Visit(number, START + at, question if pool else None, question.tenant)
        for number, (at, pool, question) in enumerate(zip(times, pools, drawn, strict=True))
    ]


def with_a_loud_tenant(
    settings: Settings, catalogue: Catalogue, count: int, seed: int
) -> tuple[Settings, Catalogue, list[Visit]]:
    """The loud tenant is a copy of the first. The others ask for under half of their share."""
    traffic, budget = settings.gate.traffic, settings.budget

    def scale(demand: float, rate: float) -> float:
        return min(1, QUIET_DEMAND * rate / demand) if demand and rate else 1

    easy = scale(traffic.small_share * traffic.doubt_share, budget.escalation.rate)
    hard = scale(traffic.large_share + traffic.unknown_share, budget.routed.rate)
    scales = {"small_share": easy, "large_share": hard, "unknown_share": hard}
    modest = {name: getattr(traffic, name) * by for name, by in scales.items()}
    quiet = visits(catalogue, traffic.model_copy(update=modest), count, seed)
    questions = list(_questions(catalogue))
    first, random = questions[0].tenant, Random(seed + 1)
    large = [each for each in questions if each.tenant == first and each.route.tier == "large"]
    small = [each for each in questions if each.tenant == first and each.route.tier == "small"]

    def assigned(visit: Visit) -> Visit:
        if random.random() < LOUD_SHARE:
            pool = large if random.random() < LOUD_HARD_SHARE else small or large
            return replace(visit, question=random.choice(pool), tenant=LOUD)
        return visit if catalogue.named else replace(visit, tenant=random.choice(QUIET_TENANTS))

    if catalogue.named:
        tenants = {**settings.tenants, LOUD: settings.tenants[first]}
        settings = settings.model_copy(update={"tenants": tenants})
        catalogue = replace(catalogue, named={**catalogue.named, LOUD: catalogue.named[first]})
    return settings, catalogue, list(map(assigned, quiet))


def _questions(catalogue: Catalogue) -> Iterator[Question]:
    """The examples that no rule would answer before a model could."""
    tenants = {policy: name for name, policy in catalogue.named.items()}
    for policy in {policy.version: policy for policy in catalogue}.values():
        for text, name in [*policy.pack.examples(), ("Something else.", OUT_OF_SCOPE)]:
            intent, language = policy.intent(name), language_of(text)
            if language and not policy.rules.match(normalise(text)):
                route = Route(intent.tier, name) if intent else Route("large")
                yield Question(tenants.get(policy, DEFAULT_TENANT), policy, text, language, route)
