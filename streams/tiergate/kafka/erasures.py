"""The erasures topic. Names are digests of guessable ids, so they are encrypted at this boundary.

A record's key is the AES-SIV ciphertext of a name and a time. It is deterministic, so compaction
removes repeats. A time of 0 stands for the record's timestamp. Release 0.4.0 stored the bare name.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cached_property

from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from aiokafka.errors import KafkaError, PolicyViolationError
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from tiergate.core.acks import acknowledged
from tiergate.core.errors import TiergateError
from tiergate.kafka.connection import connected
from tiergate.kafka.deployment_key import create_deployment_key, read_deployment_key
from tiergate.kafka.outbox import Outbox
from tiergate.kafka.tail import Record, Tail, tail, topic_sizes
from tiergate.kafka.topics import DELETABLE_WITHOUT_EXPIRY, SETTLE_TRIES, Topics, alter_config
from tiergate.settings import Kafka
from tiergate.state.erasures import Erasures

log = logging.getLogger(__name__)

NAME_BYTES = 16
TIME_BYTES = 8
ENCRYPTED_VALUE = b"encrypted"


class ErasureLog:
    """Each read returns the time of erasure, in broker milliseconds, by name."""

    def __init__(self, kafka: Kafka, reader: Tail) -> None:
        self._kafka, self._topics, self._reader = kafka, Topics(kafka.prefix), reader
        self._deployment_key: bytes | None = None
        self._has_plaintext, self._next_offset = False, 0

    async def read_backlog(self) -> dict[bytes, int]:
        records: list[Record] = []
        first_offset = 0
        while True:
            records += [record async for batch in self._reader.backlog() for record in batch]
            # A migration may delete unread records. Their copies are past the end of this pass.
            previous_first_offset, first_offset = (
                first_offset,
                await self._reader.get_first_offset(),
            )
            if first_offset == previous_first_offset:
                return await self._decode_records(records)

    async def poll(self, timeout_seconds: float) -> dict[bytes, int]:
        return await self._decode_records(await self._reader.poll(timeout_seconds))

    async def ensure_deployment_key(self) -> bytes:
        """Call after `read_backlog`, which raises if a key is lost and must not be replaced."""
        key = self._deployment_key or await read_deployment_key(self._kafka)
        self._deployment_key = key or await create_deployment_key(self._kafka)
        return self._deployment_key

    async def publish(self, producer: Outbox, times: Mapping[bytes, int]) -> None:
        await self.ensure_deployment_key()
        plaintexts = (name + erased_at.to_bytes(TIME_BYTES) for name, erased_at in times.items())
        keys = (self._cipher.encrypt(plaintext, None) for plaintext in plaintexts)
        topic = self._topics.erasures
        await acknowledged(*{producer.put(topic, key, ENCRYPTED_VALUE) for key in keys})

    async def migrate_plaintext(self, producer: Outbox, times: Mapping[bytes, int]) -> None:
        """Replace 0.4.0's records with encrypted copies. `times` is all that has been read.

        Tombstones would not do: they repeat the name, and stay until a later erasure rolls the
        segment. Each step can be repeated, also by two processes at once.
        """
        if not self._has_plaintext:
            return
        topic, (partition,) = self._topics.erasures, self._reader.partitions
        try:
            async with connected(AIOKafkaAdminClient, self._kafka) as admin:
                await alter_config(admin, topic, DELETABLE_WITHOUT_EXPIRY)
                await self.publish(producer, times)
                for attempts_left in reversed(range(SETTLE_TRIES)):
                    try:
                        await admin.delete_records({partition: RecordsToDelete(self._next_offset)})
                        break
                    except PolicyViolationError:
                        # The leader has not applied the new cleanup.policy yet.
                        if not attempts_left:
                            raise
                        await asyncio.sleep(0.1)
        except KafkaError as error:
            log.warning(
                "topic %s still holds unencrypted digests from release 0.4.0 (%s); to remove them, "
                "start one worker that has AlterConfigs and Delete on that topic",
                *(topic, type(error).__name__),
            )

    @cached_property
    def _cipher(self) -> AESSIV:
        assert self._deployment_key
        return AESSIV(HKDF(SHA256(), 64, None, b"erasures").derive(self._deployment_key))

    async def _decode_records(self, records: list[Record]) -> dict[bytes, int]:
        times: dict[bytes, int] = {}
        for record in records:
            name, erased_at = record.key or b"", record.timestamp
            self._next_offset = record.offset + 1
            if record.value == ENCRYPTED_VALUE:
                plaintext = await self._decrypt_key(record)
                name = plaintext[:NAME_BYTES]
                erased_at = int.from_bytes(plaintext[NAME_BYTES:]) or erased_at
            elif len(name) == NAME_BYTES:
                self._has_plaintext = True
            else:
                continue
            times[name] = max(erased_at, times.get(name, 0))
        return times

    async def _decrypt_key(self, record: Record) -> bytes:
        self._deployment_key = self._deployment_key or await read_deployment_key(self._kafka)
        try:
            if self._deployment_key:
                return self._cipher.decrypt(record.key or b"", None)
            cause = "is empty, missing or not readable with these rights"
        except InvalidTag:
            cause = "holds another key"
        raise TiergateError(
            f"cannot decrypt the erasure at offset {record.offset} of {record.topic}: topic "
            f"{self._topics.deployment_key} {cause}; restore its first record, or delete "
            f"{record.topic} and erase each customer again"
        )


@asynccontextmanager
async def open_erasure_log(kafka: Kafka) -> AsyncIterator[ErasureLog]:
    async with tail(kafka, Topics(kafka.prefix).erasures) as reader:
        yield ErasureLog(kafka, reader)


async def read_erasures(kafka: Kafka) -> Erasures:
    erasures = Erasures()
    # A deployment that only 0.3.0 has run lacks the topic.
    if Topics(kafka.prefix).erasures in await topic_sizes(kafka):
        async with open_erasure_log(kafka) as erasure_log:
            erasures.apply(await erasure_log.read_backlog())
    return erasures
