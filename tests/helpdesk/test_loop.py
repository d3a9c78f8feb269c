"""From the customer to a mock helpdesk and back, with a real broker and a real door.

The shared worker has no helpdesk. This process runs that stage, as `run --only helpdesk` would.
"""

import asyncio
import re
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from tests.door.doors import FAQ, FOR_A_PERSON, Door, new_name, path_of
from tests.harness import eventually, fetch, in_background
from tests.helpdesk.desk import Desk
from tiergate.agents import deliveries
from tiergate.agents.worker import Worker
from tiergate.cli.resend import _resend
from tiergate.core.errors import TiergateError
from tiergate.kafka.erasing import erase
from tiergate.sandbox.broker import free_port
from tiergate.settings import Settings, load_settings


@pytest.fixture
def door(running):
    with Door(running.kafka, metrics_port=(port := free_port())) as door:
        door.metrics = f"http://127.0.0.1:{port}/metrics"
        yield door


@pytest.fixture
def desk():
    with in_background(Desk().open()) as desk:
        yield desk


@asynccontextmanager
async def delivering(settings):
    async with Worker(settings, ["helpdesk"]).running():
        yield


def settings_for(running, helpdesk=None, **own):
    def table(desk):
        return {"url": desk.url, "secret": desk.secret}

    tenants = {name: {"pack": "pack", "helpdesk": table(desk)} for name, desk in own.items()}
    top = table(helpdesk) if helpdesk else {}
    starter = dict(load_settings(running.folder / "tiergate.toml"))
    return Settings(**starter | {"kafka": running.kafka, "helpdesk": top, "tenants": tenants})


def test_a_customer_reaches_an_agent_who_answers_and_hands_back(running, door, desk):
    old = door.say(FOR_A_PERSON, conversation_id=new_name())
    running.first("human", old["id"])
    chat = new_name()
    with in_background(delivering(settings_for(running, desk))), door.events(chat) as events:
        faq = door.say(FAQ, conversation_id=chat)
        asked = door.say("I want to talk to a human agent", conversation_id=chat)
        more = door.say("my card is 4111 1111 1111 1111", conversation_id=chat, customer_id="c")
        eventually(lambda: more["id"] in desk.ids())
        assert old["id"] not in desk.ids()
        ours = [event for event in desk.taken if event["data"]["conversation_id"] == chat]
        assert [event["type"] for event in ours] == ["ticket.opened", "ticket.message"]
        opened, appended = (event["data"] for event in ours)
        assert opened["id"] == asked["id"]
        assert [turn["text"] for turn in opened["transcript"]][:2] == [FAQ, faq["text"]]
        assert "my card" in appended["text"] and "4111 1111" not in str(appended)

        assert door.call(path_of(opened["conversation_id"], "agent"), {"text": "Mei"})[0] == 200
        assert next(e for e in events if e["event"] == "agent")["data"]["text"] == "Mei"
        assert door.call(path_of(chat, "close"), {})[0] == 200
        assert door.say(FAQ, conversation_id=chat)["text"] == faq["text"]
        shown = fetch(door.metrics)[1]
        for name in ('door_calls_total{status="200"}', "door_streams", "tickets_delivered_total"):
            assert re.search(rf"^tiergate_{re.escape(name)} [1-9]", shown, re.MULTILINE), name


def test_an_erased_customers_ticket_is_neither_delivered_nor_resent(running, door, desk):
    def ask(customer):
        return door.say(FOR_A_PERSON, conversation_id=new_name(), customer_id=customer)["id"]

    desk.respond, settings = lambda _: web.Response(status=503), settings_for(running, desk)
    with in_background(delivering(settings)):
        erased = ask(customer := new_name())
        eventually(lambda: desk.tried)
        asyncio.run(erase(running.kafka, "door-a", customer))
        later = ask(customer)
        desk.respond = lambda _: web.Response()
        eventually(lambda: later in desk.ids())
    with pytest.raises(TiergateError, match="no such ticket"):
        asyncio.run(_resend(settings, [erased], 1, None, every=True))
    assert erased not in desk.ids()


def test_an_outage_a_restart_and_a_refusal_lose_nothing_and_spare_other_tenants(
    running, door, desk, monkeypatch, capsys
):
    def ask(tenant):
        return door.say(FOR_A_PERSON, tenant, conversation_id=new_name())["id"]

    monkeypatch.setattr(deliveries, "FIRST_PAUSE_SECONDS", 0.002)
    monkeypatch.setattr(deliveries, "MOST_WAITING", 2)
    with in_background(Desk().open()) as broken:
        settings = settings_for(running, **{"door-a": broken, "door-b": desk})
        broken.respond = lambda _: web.Response(status=503, headers={"Retry-After": "3600"})
        with in_background(delivering(settings)):
            stuck = [ask("door-a") for _ in range(4)]
            spared = ask("door-b")
            eventually(lambda: broken.tried and desk.taken)
        meanwhile, refused = ask("door-b"), stuck.pop(0)
        broken.respond = lambda it: web.Response(status=422 if it["data"]["id"] == refused else 200)
        with in_background(delivering(settings)):
            letter = running.first("dead", refused)
            eventually(lambda: len(broken.taken) >= 3 and meanwhile in desk.ids())
        assert sorted(broken.ids()) == sorted(stuck)
        assert set(desk.ids()) == {spared, meanwhile}
        assert letter["cause"] == "undelivered_ticket" and "HTTP 422" in letter["detail"]

        broken.respond = lambda _: web.Response()
        asyncio.run(_resend(settings, None, 1, None, every=False))
        assert broken.ids()[3:] == [refused]
        assert "Sent 1 of 1." in capsys.readouterr().out
        assert broken.badly_signed == desk.badly_signed == 0


def test_ticket_rejected_with_http_410_is_dead_lettered_and_can_be_resent(running, door, desk):
    settings = settings_for(running, **{"door-a": desk})
    desk.respond = lambda _: web.Response(status=410)
    with in_background(delivering(settings)):
        request_id = door.say(FOR_A_PERSON, "door-a", conversation_id=new_name())["id"]
        assert "HTTP 410" in running.first("dead", request_id)["detail"]
    assert [event["data"]["id"] for event in desk.tried].count(request_id) == 1
    desk.respond = lambda _: web.Response()
    asyncio.run(_resend(settings, [request_id], 1, None, every=False))
    assert desk.ids() == [request_id]
