"""The table of conversations, on a topic that is a dictionary and so is always compacted."""

import asyncio
import secrets
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.harness import eventually
from tiergate.core.events import Turn
from tiergate.engine.ports import Due, Erase, Logged
from tiergate.kafka.batches import Batch
from tiergate.kafka.conversations import FOLDER_PREFIX, ConversationTable, disk_copy
from tiergate.kafka.tail import Fetched
from tiergate.settings import Kafka
from tiergate.state.conversation import Conversation
from tiergate.state.erasures import Erasures

TURNS = [Logged(Due(b"thread", 0), 0, 0, 0)]


class CompactedTopic(dict):
    """Stands for both the outbox and the tail."""

    def put(self, topic, key, value, partition):
        self[key] = Fetched(topic, partition, 0, 0, key, value)
        return asyncio.ensure_future(asyncio.sleep(0))

    def get_partition(self, topic, partition_hash):
        return 0

    async def extents(self):
        return {0: range(len(self))}

    async def within(self, partition, offsets):
        yield list(self.values())


async def test_a_stalled_owners_late_change_loses_even_after_compaction():
    topic = CompactedTopic()
    for generation, applied in ((2, (9, 9)), (1, (5, 5))):
        with disk_copy() as disk:
            table = ConversationTable(topic, topic, Kafka(), disk)
            changed = {b"thread": Conversation(applied)}
            await table.save(Batch(generation, [], {}), changed, TURNS, asyncio.sleep(0))
    with disk_copy() as disk:
        table = ConversationTable(topic, topic, Kafka(), disk)
        loaded = await table.load(Batch(3, [], {0: 1}), TURNS)
    assert loaded[b"thread"].applied == (9, 9)


async def test_oversized_conversation_is_stored_empty_and_covers_no_turn():
    topic = CompactedTopic()
    with disk_copy() as disk:
        table = ConversationTable(topic, topic, Kafka(), disk)
        oversized = {b"thread": Conversation((9, 9), turns=[Turn("user", "a" * 1_000_000)])}
        await table.save(Batch(1, [], {}), oversized, TURNS, asyncio.sleep(0))
    with disk_copy() as disk:
        table = ConversationTable(topic, topic, Kafka(), disk)
        loaded = (await table.load(Batch(2, [], {0: 1}), TURNS))[b"thread"]
    assert not loaded.turns and not TURNS[0].is_covered_by(loaded.applied)


def test_a_killed_workers_copy_is_deleted_and_a_living_ones_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with disk_copy() as living:
        living[b"thread"] = b"a customer's words"
        living.flush()
        files = set(Path(living.path()).iterdir())
        left = shutil.copytree(living.path(), tmp_path / f"{FOLDER_PREFIX}killed")
        with disk_copy():
            assert not left.exists()
        assert set(Path(living.path()).iterdir()) == files


@pytest.mark.parametrize("is_owner", [True, False])
async def test_an_erased_conversation_leaves_the_disk_of_its_owner_and_of_a_former_one(is_owner):
    topic, erasures, words = CompactedTopic(), Erasures(), secrets.token_hex(8)
    consumer = SimpleNamespace(ownership=lambda: (1, {0} if is_owner else set()))

    def is_on_disk():
        with suppress(FileNotFoundError):
            return any(words.encode() in f.read_bytes() for f in Path(disk.path()).glob("*.sst"))
        return True

    with disk_copy() as disk:
        table = ConversationTable(topic, topic, Kafka(), disk, erasures)
        told = {b"thread": Conversation(turns=[Turn("user", words)])}
        await table.save(Batch(1, [], {}), told, TURNS, asyncio.sleep(0))
        disk.flush()
        assert is_on_disk()
        if is_owner:
            erase = [Logged(Erase(b"thread", "shop", b"name", 1, []), 1, 0, 1)]
            await table.save(Batch(1, [], {}), {b"thread": Conversation()}, erase, asyncio.sleep(0))
        else:
            erasures.apply({b"thread": 1})
        cleaning = asyncio.create_task(table.keep_clean(consumer))
        await asyncio.to_thread(eventually, lambda: not is_on_disk())
        cleaning.cancel()
        await asyncio.wait([cleaning])
        assert (b"thread" in disk) == is_owner
