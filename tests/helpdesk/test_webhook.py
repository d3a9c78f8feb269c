"""The settings of a helpdesk, and one post to it."""

import os

import pytest
from aiohttp import web

from tests.harness import variables
from tests.helpdesk.desk import Desk, new_secret, ticket
from tiergate.core.errors import TiergateError
from tiergate.core.events import Turn, Write
from tiergate.settings import Settings, load_settings
from tiergate.upstream.helpdesk import Failure, HelpdeskEndpoint

TENANTS = """
helpdesk.url = "https://all.example/hook"
tenants.plain.pack = "pack"
tenants.Shop-EU = { pack = "pack", helpdesk.url = "https://eu.example/hook" }
"""


@pytest.fixture
async def desk():
    async with Desk().open() as desk:
        yield desk


@pytest.fixture
def load(tmp_path, monkeypatch):
    def loaded(written, **environment):
        (file := tmp_path / "tiergate.toml").write_text(written)
        monkeypatch.setattr(os, "environ", variables(**environment))
        return load_settings(file)

    return loaded


def endpoint(desk, secret=None):
    settings = Settings(helpdesk={"url": desk.url, "secret": secret or desk.secret})
    return HelpdeskEndpoint(settings, None)


async def test_a_webhook_holds_the_transcript_and_what_ran(desk):
    history = [Turn("user", "取消订单"), Turn("assistant", "Done."), Turn("agent", "Mei here.")]
    written = [Write("cancel_order", {"order_id": "7"})]
    assert not await endpoint(desk).post(ticket("r", history=history, written=written))
    (event,) = desk.taken
    assert (event["type"], event["timestamp"]) == ("ticket.opened", "1970-01-01T00:00:00Z")
    assert [(turn["role"], turn["text"]) for turn in event["data"]["transcript"]] == [
        ("customer", "取消订单"),
        ("assistant", "Done."),
        ("agent", "Mei here."),
        ("customer", "a person, please"),
    ]
    assert event["data"]["written"] == [{"tool": "cancel_order", "arguments": {"order_id": "7"}}]


async def test_the_id_is_the_requests_whatever_the_attempt_and_never_another_tenants(desk):
    id = "订单.1\r\n"
    for each in (ticket(id), ticket(id, attempt="b"), ticket(id, tenant="other"), ticket("2")):
        assert not await endpoint(desk).post(each)
    first, again, *others = (event["webhook-id"] for event in desk.taken)
    assert first == again and len({first, *others}) == 3


async def test_either_secret_verifies_while_one_replaces_the_other(desk):
    assert not await endpoint(desk, f"{new_secret()}, {desk.secret}").post(ticket("r"))
    assert await endpoint(desk, new_secret()).post(ticket("r")) == Failure("misconfigured", 401)


@pytest.mark.parametrize(
    "failure",
    [
        Failure("misconfigured", 307),
        Failure("misconfigured", 404, 7),
        Failure("refused", 422, 7),
        Failure("throttled", 429, 7),
        Failure("server_error", 503, 7),
    ],
)
async def test_only_a_2xx_is_a_delivery_and_no_redirect_is_followed(desk, failure):
    headers = {"Retry-After": "7", "Location": f"{desk.url}/moved"}
    desk.respond = lambda _: web.Response(status=failure.code, headers=headers)
    assert await endpoint(desk).post(ticket("r")) == failure
    assert len(desk.tried) == 1


def test_each_tenants_tickets_have_one_helpdesk_and_its_secret(load):
    shared, own = new_secret(), new_secret()
    settings = load(TENANTS, helpdesk__secret=shared, tenants__shop_eu__helpdesk__secret=own)
    top, eu = HelpdeskEndpoint(settings, None), HelpdeskEndpoint(settings, "Shop-EU")
    assert [each.settings.secret.get_secret_value() for each in (top, eu)] == [shared, own]
    tickets = [ticket("r", tenant=name) for name in ("plain", "Shop-EU", "gone")]
    assert list(map(top.takes, tickets)) == [True, False, False]
    assert list(map(eu.takes, tickets)) == [False, True, False]
    assert list(map(top.cannot_place, tickets)) == [False, False, True]


def test_a_tenants_helpdesk_inherits_neither_secret_nor_address(load):
    with pytest.raises(TiergateError, match="set TIERGATE_TENANTS__SHOP_EU__HELPDESK__SECRET"):
        HelpdeskEndpoint(load(TENANTS, helpdesk__secret=new_secret()), "Shop-EU")
    with pytest.raises(TiergateError, match=r"plain\.helpdesk needs a url"):
        load(TENANTS, tenants__plain__helpdesk__secret=new_secret())


@pytest.mark.parametrize("table", ["helpdesk", "tenants.shop.helpdesk"])
@pytest.mark.parametrize("name", ["secret", "api_key", "headers.x-token"])
def test_secrets_come_only_from_the_environment(load, table, name):
    with pytest.raises(TiergateError, match="only from the environment"):
        load(f'{table}.{name} = "{new_secret()}"')


@pytest.mark.parametrize("secret", ["hunter2", "whsec_c2hvcnQ=", "密钥" * 20, f"{'A' * 44},"])
def test_a_weak_or_malformed_secret_is_refused_and_not_quoted(load, secret):
    with pytest.raises(TiergateError, match="openssl rand") as refusal:
        load("", helpdesk__secret=secret)
    assert secret not in str(refusal.value)
