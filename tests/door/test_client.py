"""The Python clients, against a real broker and worker."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.door.doors import FAQ, FOR_A_PERSON
from tiergate.client import AsyncClient, Client, TiergateError
from tiergate.settings import Settings


def test_threads_share_a_blocking_client(running, tenant):
    with Client(Settings(kafka=running.kafka)) as client, ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda text: client.ask(text, tenant=tenant), [FAQ, FOR_A_PERSON]))
        assert [reply.source for reply in replies] == ["faq", "human"]
        client.feedback(replies[0].id, helpful=True, tenant=tenant)
        assert running.about("feedback", replies[0].id)[0]["helpful"]
        assert running.first("replies", client.send(FAQ, tenant=tenant))["source"] == "faq"
    with pytest.raises(TiergateError, match="closed"):
        client.ask(FAQ)


async def test_tasks_that_reuse_an_id_get_their_own_replies_and_bad_fields_are_named(
    running, tenant
):
    async with AsyncClient(Settings(kafka=running.kafka)) as client:
        asked = (client.ask(text, id="1", tenant=tenant) for text in (FOR_A_PERSON, FAQ))
        assert [reply.source for reply in await asyncio.gather(*asked)] == ["human", "faq"]
        assert (await client.ask("", id="2", tenant=tenant, closes=True)).cause == "bad_field"
        with pytest.raises(TiergateError, match="no field customer"):
            await client.ask(FAQ, customer="c1")
        with pytest.raises(TiergateError, match="history"):
            await client.ask(FAQ, history=[{"text": "hi"}])


def test_a_client_does_not_guess_at_a_broker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TiergateError, match="TIERGATE_KAFKA__BOOTSTRAP"):
        Client()
