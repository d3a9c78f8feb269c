"""Keeps credit beside the claims that it pays for.

In a backlog the first stage runs far ahead of the last. Credit given there would overflow the
bucket long before the claims came. So a request that is answered early hands its credit to one
that travels on, and the credit reaches the ledger just ahead of that request's claim.
"""

from collections import defaultdict
from collections.abc import Sequence

from tiergate.budget.entries import Span


def pass_on(
    credits: Sequence[list[Span]], travellers: Sequence[str | None]
) -> tuple[list[list[Span]], list[Span]]:
    """Gives each request's credit to the next one that travels on, or failing that to the last.
    `travellers` has the tenant of each request that does, and None for the others.

    Credit stays with its own tenant's requests if any of them travels, since a flood's requests
    wait longer. Returns the credit of each traveller, and what is left over because none travels.
    """
    travelling = {tenant for tenant in travellers if tenant is not None}
    if not travelling:
        return [], _joined([span for spans in credits for span in spans])
    carried: list[list[Span]] = []
    # Both are by tenant, and None stands for any.
    loose: dict[str | None, list[Span]] = defaultdict(list)
    last: dict[str | None, list[Span]] = {}
    for spans, tenant in zip(credits, travellers, strict=True):
        for span in spans:
            owner = next(iter(span.earners)) if len(span.earners) == 1 else None
            loose[owner if owner in travelling else None].append(span)
        if tenant is not None:
            carried.append(loose.pop(None, []) + loose.pop(tenant, []))
            last[tenant] = last[None] = carried[-1]
    for owner, spans in loose.items():
        last[owner] += spans
    return [_joined(spans) for spans in carried], []


def _joined(spans: list[Span]) -> list[Span]:
    """Neighbouring spans become one, whoever earned them, which keeps the ledger short."""
    if len(spans) < 2:
        return spans
    runs = [[spans[0]]]
    for span in spans[1:]:
        before = runs[-1][-1]
        if before.last + 1 == span.first and before.partition == span.partition:
            runs[-1].append(span)
        else:
            runs.append([span])
    return [_as_one(run) if len(run) > 1 else run[0] for run in runs]


def _as_one(run: list[Span]) -> Span:
    count, earners = 0, dict[str, int]()
    for span in run:
        count += span.count
        for tenant, earned in span.earners.items():
            earners[tenant] = earners.get(tenant, 0) + earned
    times = min([span.oldest for span in run]), max([span.newest for span in run])
    return Span(run[0].partition, run[0].first, run[-1].last, count, *times, earners)
