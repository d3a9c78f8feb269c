"""Runs the conversation tests of every tenant's pack, and reports on them."""

import asyncio
from pathlib import Path

from msgspec import Struct

from tiergate.core.events import DEFAULT_TENANT
from tiergate.core.progress import progress
from tiergate.policy.catalogue import Catalogue, load_catalogue
from tiergate.promotion.expectations import unmet
from tiergate.promotion.rehearsal import Venue, open_venue, rehearse
from tiergate.promotion.scripts import Script, read_scripts
from tiergate.routing.pack_check import check_model_matches_pack
from tiergate.routing.storage import read_model
from tiergate.settings import Settings, Tenant
from tiergate.settings.signatures import described

MOST_AT_ONCE = 8


class Mismatch(Struct, kw_only=True):
    turn: int
    said: str
    expected: str
    got: str


class TestedConversation(Struct, kw_only=True):
    tenant: str
    file: str
    name: str
    mismatches: list[Mismatch]


class ConversationTests(Struct, kw_only=True):
    """`untested` names the tests/ folders that hold no conversation, which is no failure."""

    passed: bool
    failures: list[str]
    conversations: list[TestedConversation]
    untested: list[str]
    simulated: bool


async def run_tests(settings: Settings) -> ConversationTests:
    """Every file is read before any conversation is played, so a mistake in one costs nothing."""
    catalogue, scripts, untested = load_catalogue(settings), [], []
    for tenant, folder in _test_folders(settings, catalogue).items():
        policy = catalogue.get(tenant)
        assert policy
        # A pack with no conversations would otherwise pass, though no worker would serve it.
        if policy.classifier_file:
            check_model_matches_pack(read_model(policy.classifier_file), policy)
        tools = {n: described(t, settings.folder) for n, t in settings.tools_of(tenant).items()}
        found = read_scripts(folder, policy.pack, tools)
        scripts += [(tenant, file, script) for file, script in found]
        untested += [] if found else [str(folder)]
    small, tested = settings.models.small, list[TestedConversation]()
    if scripts:
        room = asyncio.Semaphore(min(MOST_AT_ONCE, small.max_in_flight) if small else 1)
        async with open_venue(settings, catalogue) as venue:
            with progress(f"Playing {len(scripts):,} conversations"):
                tested = await asyncio.gather(*(_test(venue, room, *each) for each in scripts))
    failures = [
        f'{each.file}, "{each.name}"{f" for {each.tenant}" if settings.tenants else ""}, '
        f"turn {miss.turn}: expected {miss.expected}, got {miss.got}"
        for each in tested
        for miss in each.mismatches
    ]
    return ConversationTests(
        passed=not failures,
        failures=failures,
        conversations=tested,
        untested=untested,
        simulated=bool(tested and small and not all(it.base_url for it in small.every_provider)),
    )


def _test_folders(settings: Settings, catalogue: Catalogue) -> dict[str, Path]:
    """By tenant. Of the tenants that share a pack and a classifier, the first stands for all."""
    firsts: dict[tuple[Tenant, str | None], str] = {}
    for name, tenant in (settings.tenants or {DEFAULT_TENANT: Tenant(pack=settings.pack)}).items():
        policy = catalogue.get(name)
        firsts.setdefault((tenant, policy.version if policy else None), name)
    return {name: settings.folder / tenant.pack / "tests" for (tenant, _), name in firsts.items()}


async def _test(
    venue: Venue, room: asyncio.Semaphore, tenant: str, file: Path, script: Script
) -> TestedConversation:
    async with room:
        played = await rehearse(venue, tenant, script)
    writes = {
        name for name, tool in venue.settings.tools_of(tenant).items() if tool.kind == "write"
    }
    mismatches = [
        Mismatch(turn=number, said=turn.text, expected=expected, got=got)
        for number, (turn, (reply, ran)) in enumerate(zip(script.turn, played, strict=True), 1)
        for expected, got in unmet(turn.expect, reply, ran, writes)
    ]
    return TestedConversation(
        tenant=tenant, file=str(file), name=script.name, mismatches=mismatches
    )
