"""The feedback topic, reduced to the latest thumb and the latest correction of each request."""

from collections.abc import Iterator
from heapq import nlargest

from tiergate.analytics.figures import BadRecords
from tiergate.analytics.public_topics import events_since
from tiergate.core.events import DEFAULT_TENANT, Feedback
from tiergate.kafka.codecs import Unreadable
from tiergate.kafka.tail import Record, topic_sizes
from tiergate.kafka.topics import Topics
from tiergate.settings import Kafka

# Of thumbs, and of corrections. Past twice this, the oldest give way.
MOST_KEPT = 500_000

# A request's tenant and id.
RequestKey = tuple[str, str]


class LatestWords[T]:
    def __init__(self) -> None:
        self._words: dict[RequestKey, tuple[int, T]] = {}

    def add(self, request: RequestKey, at: int, word: T) -> None:
        if request not in self._words or at >= self._words[request][0]:
            self._words[request] = at, word
        if len(self._words) > 2 * MOST_KEPT:
            self._words = dict(nlargest(MOST_KEPT, self._words.items(), lambda each: each[1][0]))

    def get(self, request: RequestKey) -> T | None:
        return self._words[request][1] if request in self._words else None

    def time_of(self, request: RequestKey) -> int:
        return self._words[request][0]

    def __iter__(self) -> Iterator[RequestKey]:
        return iter(self._words)


class FeedbackLog:
    """Thumbs and corrections are kept apart, since a customer gives one and an agent the other."""

    def __init__(self) -> None:
        self.thumbs: LatestWords[bool] = LatestWords()
        self.intents: LatestWords[str] = LatestWords()
        self.bad_records: dict[str, BadRecords] = {}

    def add(self, record: Record, feedback: Feedback | Unreadable, only: str | None = None) -> None:
        """`only` is the one tenant whose feedback is wanted."""
        if isinstance(feedback, Unreadable):
            self._count_bad(record, feedback.cause, str(feedback))
            return
        request = feedback.tenant or DEFAULT_TENANT, feedback.id
        if only not in (None, request[0]):
            return
        if intent := (feedback.intent or "").strip():
            self.intents.add(request, record.timestamp, intent)
        if feedback.helpful is not None:
            self.thumbs.add(request, record.timestamp, feedback.helpful)
        elif not intent:
            self._count_bad(record, "bad_field", "it has neither `helpful` nor `intent`")

    def _count_bad(self, record: Record, cause: str, detail: str) -> None:
        first = f"at partition {record.partition}, offset {record.offset}: {detail}"
        self.bad_records.setdefault(cause, BadRecords(cause=cause, count=0, first=first)).count += 1


async def read_feedback_log(kafka: Kafka, since: int, tenant: str | None = None) -> FeedbackLog:
    """All that was given from that time on. It is empty where no worker has made the topic yet."""
    topics, log = {Topics(kafka.prefix).feedback} & set(await topic_sizes(kafka)), FeedbackLog()
    async for record, feedback in events_since(kafka, list(topics), Feedback, since):
        log.add(record, feedback, tenant)
    return log
