"""How many conversations ended without a person."""

import polars as pl

from tiergate.analytics.figures import Conversations
from tiergate.analytics.period import Period
from tiergate.analytics.public_topics import replies_since
from tiergate.settings import Kafka


class ConversationEnds:
    """A conversation had a person if it was handed over, for any cause, or an agent spoke in it."""

    def __init__(self) -> None:
        # Conversations are kept as hashes, which take less room than their names.
        self._all, self._with_a_person = set[int](), set[int]()
        self._has_requests = False

    def add_audited(self, requests: pl.DataFrame) -> None:
        self._has_requests |= not requests.is_empty()
        for conversation, source in requests.select("conversation", "source").drop_nulls().rows():
            self._add(conversation, source)

    async def figures(self, kafka: Kafka, period: Period, tenant: str | None) -> Conversations:
        """Where the audit log named no conversation, the replies that Kafka still has are read."""
        if needs_replies := self._has_requests and not self._all:
            async for record, reply in replies_since(kafka, period.since):
                is_wanted = tenant in (None, reply.tenant) and record.timestamp < period.until
                if is_wanted and reply.conversation_id and reply.source != "error":
                    self._add((reply.tenant, reply.conversation_id), reply.source)
        count, without = len(self._all), len(self._all) - len(self._with_a_person)
        return Conversations(
            count=count,
            without_a_person=without,
            share_without_a_person=without / count if count else None,
            read_from="replies" if needs_replies else "audit",
        )

    def _add(self, conversation: object, source: str) -> None:
        self._all.add(number := hash(conversation))
        if source == "human":
            self._with_a_person.add(number)
