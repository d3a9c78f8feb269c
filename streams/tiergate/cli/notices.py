"""`tiergate invalidate`, `hold` and `release`: tell every worker something."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tiergate.cli.options import Config, broker_settings_from
from tiergate.core.errors import TiergateError

if TYPE_CHECKING:
    from tiergate.engine.ports import Notice
    from tiergate.settings import Kafka, Settings

ConversationId = Annotated[str, typer.Argument(help="The conversation's id.")]
ItsTenant = Annotated[str, typer.Option(help="Its tenant.")]


def invalidate(
    tenant: Annotated[str | None, typer.Option(help="Only this tenant's.")] = None,
    intent: Annotated[str | None, typer.Option(help="Only this intent's answers.")] = None,
    config: Config = None,
) -> None:
    """Drop cached answers in every worker, and tool results too unless an intent is named."""
    from tiergate.policy.catalogue import load_catalogue
    from tiergate.settings.toml_files import suggestion
    from tiergate.state.invalidations import Invalidation

    settings = settings_serving(tenant, config)
    if intent:
        known = {name for policy in load_catalogue(settings) for name in policy.pack.intents}
        if intent not in known:
            raise TiergateError(f"there is no intent {intent}{suggestion(intent, known)}")
    _announce(settings.kafka, lambda now: Invalidation(now, tenant, intent))
    typer.echo(
        f"Dropped the cached answers of {intent or 'every intent'}, for {tenant or 'every tenant'}."
    )


def hold(
    conversation: ConversationId, tenant: ItsTenant = "default", config: Config = None
) -> None:
    """Keep the bot out of a conversation, until `release` or for ladder.hold_seconds."""
    from tiergate.state.holds import Hold

    settings = settings_serving(tenant, config)
    seconds = settings.ladder.hold_seconds
    _announce(settings.kafka, lambda now: Hold(tenant, conversation, until=now + seconds))
    options = ["--tenant", tenant, *(["--config", str(config)] if config else [])]
    release_command = shlex.join(["tiergate", "release", *options, "--", conversation])
    typer.echo(
        f"The bot stays out of conversation {conversation} of tenant {tenant} "
        f"for {seconds:g} s, or until `{release_command}`."
    )


def release(
    conversation: ConversationId, tenant: ItsTenant = "default", config: Config = None
) -> None:
    """Hand a conversation back to the bot."""
    from tiergate.state.holds import Hold

    _announce(settings_serving(tenant, config).kafka, lambda _: Hold(tenant, conversation, until=0))
    typer.echo(f"The bot now answers conversation {conversation} of tenant {tenant}.")


def settings_serving(tenant: str | None, config: Path | None) -> Settings:
    """Refuses a tenant that no worker serves, since a notice about it would change nothing."""
    from tiergate.settings.toml_files import suggestion

    settings = broker_settings_from(config)
    if tenant and settings.tenants and tenant not in settings.tenants:
        raise TiergateError(f"there is no tenant {tenant}{suggestion(tenant, settings.tenants)}")
    return settings


def _announce(kafka: Kafka, build_notice: Callable[[float], Notice]) -> None:
    """`build_notice` is given the broker's time, with which the workers compare a notice's."""
    from tiergate.cli.running import run_async
    from tiergate.core.acks import acknowledged
    from tiergate.kafka.notices import publish_notice
    from tiergate.kafka.outbox import outbox
    from tiergate.kafka.topics import Topics

    async def announce() -> None:
        async with outbox(kafka) as box:
            await box.synchronise_clock()
            notice = build_notice(box.clock.get_time())
            await acknowledged(publish_notice(box, Topics(kafka.prefix), notice))

    run_async(announce())
