"""Until when a topic keeps a record that it has now, by the broker's own settings."""

from aiokafka.admin import AIOKafkaAdminClient
from msgspec import Struct

from tiergate.kafka.connection import connected
from tiergate.kafka.topics import TopicConfig, Topics, configs_of
from tiergate.settings import Kafka

# By default a broker looks for expired segments every five minutes, and deletes a minute later.
CLEANING_MILLISECONDS = 6 * 60_000
_CENTURY = 100 * 365 * 86_400_000


class Leftover(Struct):
    topic: str
    holds: str
    # In milliseconds since 1970. None where the topic's settings bound nothing; `why` says which.
    until: int | None
    why: str | None = None


async def leftovers(kafka: Kafka, now: int) -> list[Leftover]:
    """Each topic that may hold something of a customer, with producers' own topics for replies."""
    topics = Topics(kafka.prefix)
    holds = {each.name: each.of_customers for each in topics.all if each.of_customers}
    async with connected(AIOKafkaAdminClient, kafka) as admin:
        own = (name for name in await admin.list_topics() if name.startswith(f"{topics.replies}."))
        holds |= dict.fromkeys(sorted(own), holds[topics.replies])
        configs = await configs_of(admin, list(holds))
    return [Leftover(name, what, *last_moment(configs[name], now)) for name, what in holds.items()]


def last_moment(config: TopicConfig, now: int) -> tuple[int | None, str | None]:
    """A segment goes when its newest record has expired, and takes records for `segment.ms`."""
    policy, retention = config["cleanup.policy"], int(config["retention.ms"])
    if "delete" not in policy:
        return None, f"cleanup.policy={policy} deletes nothing by age"
    if not 0 <= retention < _CENTURY:
        return None, f"retention.ms={retention} deletes nothing by age"
    if "compact" in policy:
        return None, "compaction joins old segments to new ones; set cleanup.policy=delete"
    if (segment := int(config.get("segment.ms", _CENTURY))) >= _CENTURY:
        return None, "no segment.ms says when a segment is closed"
    return now + retention + segment + CLEANING_MILLISECONDS, None
