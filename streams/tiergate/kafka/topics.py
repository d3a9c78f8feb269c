"""Tiergate's topics: what each must be, and making or checking them."""

import asyncio
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from operator import itemgetter
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import (
    InvalidConfigurationError,
    InvalidRequestError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    for_code,
)
from aiokafka.protocol.metadata import MetadataRequest

from tiergate.audit.windows import TABLES
from tiergate.core.errors import TiergateError
from tiergate.kafka.commands import (
    Assignments,
    format_config_command,
    format_partitions_command,
    format_reassignment_command,
)
from tiergate.kafka.connection import connected
from tiergate.settings import Kafka

log = logging.getLogger(__name__)

DAY = 86_400_000
WINDOW_DAYS = 7
SETTLE_TRIES = 100
REPLICA_COUNT = 3
# The `config_source` of a setting that was made on the topic itself.
DYNAMIC_TOPIC_CONFIG = 1
# Kafka deletes records by offset only where cleanup.policy includes `delete`.
DELETABLE_WITHOUT_EXPIRY = {
    "cleanup.policy": "compact,delete",
    "retention.ms": "-1",
    "retention.bytes": "-1",
}

# What a cluster answers when it does not allow one of a new topic's settings.
REFUSED_SETTING = InvalidConfigurationError, InvalidRequestError, PolicyViolationError
# Assumed where a service does not report a setting.
KAFKA_DEFAULTS = {
    "cleanup.policy": "delete",
    "message.timestamp.type": "CreateTime",
    "retention.ms": str(7 * DAY),
}

TopicConfig = dict[str, str]
# The values that each setting may have. A new topic gets the first.
Needs = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Topic:
    name: str
    # A promise rests on each of these, so a topic that differs is refused.
    needs: Needs
    # What a new topic also gets, where the cluster allows it. An operator may choose otherwise.
    starts_with: TopicConfig
    one_partition: bool
    # What it can hold of one customer, which stays after `forget` until it expires.
    of_customers: str


def _days(days: int) -> TopicConfig:
    # Only whole segments are deleted, so on a quiet topic they must roll for text to expire.
    return {"retention.ms": str(days * DAY), "segment.ms": str(DAY // 24)}


class Topics:
    def __init__(self, prefix: str) -> None:
        self.all: list[Topic] = []

        def topic(
            suffix: str,
            needs: Needs,
            starts_with: TopicConfig,
            holds: str = "",
            one_partition: bool = False,
        ) -> str:
            self.all.append(Topic(f"{prefix}.{suffix}", needs, starts_with, one_partition, holds))
            return self.all[-1].name

        # Compaction would drop a conversation's earlier records.
        queue: Needs = {"cleanup.policy": ("delete",)}
        # These hold customers' words or ids, which must expire. Compaction saves room, but it
        # joins old segments to new ones, so on a quiet topic a record long outlives its retention.
        state: Needs = {"cleanup.policy": ("delete", "compact,delete")}
        compacted = {"cleanup.policy": "compact,delete"}
        broker_time: Needs = {"message.timestamp.type": ("LogAppendTime",)}
        kept: Needs = {"cleanup.policy": ("compact",)}
        words, with_results = "messages and ids", "messages, ids and tool results"
        # Kept by size alone: a quiet month must not forget its spend.
        ageless = queue | {"retention.ms": ("-1", str(2**63 - 1))}
        by_size = {"retention.bytes": str(1 << 30), "segment.bytes": str(128 << 20)}

        self.requests = topic("requests", queue | broker_time, _days(3), words)
        self.replies = topic("replies", queue, _days(3), "replies")
        self.human = topic("human", queue, _days(14), words)
        # It holds no message text. The broker's time says which word on a request is the latest.
        stamped = {"message.timestamp.type": "LogAppendTime"}
        self.feedback = topic("feedback", {}, stamped | _days(90), "request ids")
        self.replay = topic("replay", queue, _days(7), with_results)
        self.dead = topic("dead", queue, _days(14), words)
        self.audit = topic(
            "audit", kept, {"compression.type": "zstd"}, "request ids and keyed hashes"
        )
        self.audit_index = topic("audit-index", {}, {"cleanup.policy": "compact"})
        self.turns = topic("turns", queue | broker_time, _days(3), with_results)
        # Where an operator turns compaction on, small segments keep a new owner's reading short.
        soon = {"segment.bytes": str(16 << 20), "compression.type": "lz4"}
        self.conversations = topic("conversations", state, _days(1) | soon, with_results)
        self.to_embed = topic("to-embed", queue, _days(3), with_results)
        self.to_lookup = topic("to-lookup", queue, _days(3), with_results)
        self.to_dispatch = topic("to-dispatch", queue, _days(3), with_results)
        self.ledger = topic(
            "ledger", ageless | broker_time, by_size, "request ids", one_partition=True
        )
        self.snapshots = topic("ledger-snapshots", ageless, by_size, one_partition=True)
        self.answers = topic("answers", state, compacted | _days(1), one_partition=True)
        self.notices = topic("notices", state, _days(7), "ids", one_partition=True)
        self.erasures = topic(
            "erasures", kept | broker_time, {}, "encrypted ids", one_partition=True
        )
        self.deployment_key = topic("deployment-key", kept, {}, one_partition=True)
        # Only closed segments are compacted, and every worker reads this topic when it starts.
        self.checkpoints = topic("checkpoints", kept, {"segment.ms": str(DAY)}, one_partition=True)
        self.clock = topic("clock", queue | broker_time, _days(1), one_partition=True)
        # The names that Faust gives to the changelogs of the tally agent's tables.
        self.windows = {
            table: topic(f"tally-{table}-changelog", state, compacted | _days(WINDOW_DAYS))
            for table in TABLES
        }
        # Each table's topic must have as many partitions as the topic that it is made from.
        self.made_from = dict.fromkeys(self.windows.values(), self.audit)
        self.made_from[self.conversations] = self.turns


def conversation_key(tenant: str, conversation: str) -> bytes:
    return f"{tenant}/{conversation}".encode()


async def ensure_topics(kafka: Kafka) -> None:
    """Create the topics that are missing, and refuse any that would break a promise."""
    topics = Topics(kafka.prefix)
    async with connected(AIOKafkaAdminClient, kafka) as admin:
        existing = set(await admin.list_topics())
        if missing := [topic for topic in topics.all if topic.name not in existing]:
            await _create(admin, missing, kafka, topics)
        assignments = await _wait_for_leaders(admin, [topic.name for topic in topics.all])
        configs = await configs_of(admin, list(assignments))
        broker_ids = await _get_broker_ids(admin)
    for topic in topics.all:
        _verify(kafka, topic, len(assignments[topic.name]), configs[topic.name])
    verify_partition_counts(kafka, {name: len(replicas) for name, replicas in assignments.items()})
    warn_of_missing_replicas(kafka, assignments, broker_ids)


async def create_topic(kafka: Kafka, name: str) -> None:
    """Create one topic if it is missing, for a process that may start before any worker."""
    topics = Topics(kafka.prefix)
    async with connected(AIOKafkaAdminClient, kafka) as admin:
        if name not in await admin.list_topics():
            await _create(admin, [t for t in topics.all if t.name == name], kafka, topics)
        await _wait_for_leaders(admin, [name])


def verify_partition_counts(kafka: Kafka, counts: dict[str, int]) -> None:
    """Raise unless each table's topic has as many partitions as its source topic."""
    faults, commands = [], []
    for table, source in Topics(kafka.prefix).made_from.items():
        if counts[table] != counts[source]:
            faults.append(
                f"topic {table} needs as many partitions as {source}: "
                f"it has {counts[table]}, not {counts[source]}"
            )
            smaller, larger = sorted((table, source), key=counts.__getitem__)
            commands.append(format_partitions_command(kafka, smaller, counts[larger]))
    if faults:
        remedy = " && ".join(dict.fromkeys(commands))
        raise TiergateError(f"{faults[0]}; fix it with: {remedy}")


def warn_of_missing_replicas(kafka: Kafka, assignments: Assignments, broker_ids: list[int]) -> None:
    """Kafka never adds replicas to a topic that was created while the cluster was smaller."""
    count = min(REPLICA_COUNT, len(broker_ids))
    repaired: dict[str, list[list[int]]] = {}
    for topic, assignment in assignments.items():
        if min(map(len, assignment)) < count:
            for index, replicas in enumerate(assignment):
                start = (len(repaired) + index) % len(broker_ids)
                candidates = dict.fromkeys([*replicas, *broker_ids[start:], *broker_ids[:start]])
                repaired.setdefault(topic, []).append(list(candidates)[: max(count, len(replicas))])
    if repaired:
        durable = {"min.insync.replicas": str(count - 1)}
        commands = [format_reassignment_command(kafka, repaired)]
        commands += [format_config_command(kafka, topic, durable) for topic in repaired]
        log.warning(
            "these topics have fewer than %d replicas, and can be lost with a broker: %s; "
            "fix it with: %s",
            *(count, ", ".join(repaired), " && ".join(commands)),
        )


async def _get_broker_ids(admin: Any) -> list[int]:
    return sorted(broker["node_id"] for broker in (await admin.describe_cluster())["brokers"])


async def _choose_replica_count(admin: Any, topic: str) -> int:
    """Metadata lists only the brokers that are up, but the controller also places replicas on
    those that are down. So ask it which replication factor it would accept."""
    live_count = len(await _get_broker_ids(admin))
    for count in range(REPLICA_COUNT, live_count, -1):
        response = await admin.create_topics([NewTopic(topic, 1, count)], validate_only=True)
        ((_, code, _),) = response.topic_errors
        if code == 0:
            return count
    return min(REPLICA_COUNT, live_count)


async def _create(admin: Any, missing: list[Topic], kafka: Kafka, topics: Topics) -> None:
    # No topic has this name, so a worker that starts at the same time cannot change the answer.
    replicas = await _choose_replica_count(admin, f"{kafka.prefix}.replication-probe")
    durable = {"min.insync.replicas": str(max(1, replicas - 1))}
    sizes = {topic.name: 1 if topic.one_partition else kafka.partitions for topic in missing}
    for table, source in topics.made_from.items():
        if table in sizes and source not in sizes:
            sizes[table] = len((await _wait_for_leaders(admin, [source]))[source])
    choices = {topic.name: _choices(topic, durable) for topic in missing}
    wanted = {name: next(each) for name, each in choices.items()}
    trying, left_out = dict(wanted), set[str]()
    while trying:
        new = [NewTopic(name, sizes[name], replicas, None, each) for name, each in trying.items()]
        for name, code, reason in (await admin.create_topics(new)).topic_errors:
            tried, error = trying.pop(name), for_code(code)
            if error in REFUSED_SETTING and (fewer := next(choices[name], None)) is not None:
                trying[name] = fewer
            elif code not in (0, TopicAlreadyExistsError.errno):
                needs = f"; it must have {_spelt(tried)}" if error in REFUSED_SETTING else ""
                raise TiergateError(
                    f"cannot create topic {name}: {reason or error.__name__}{needs}"
                )
            else:
                left_out |= {setting for setting, _ in wanted[name].items() - tried.items()}
    if left_out:
        log.warning("the cluster chooses %s for some new topics", ", ".join(sorted(left_out)))


def _choices(topic: Topic, durable: TopicConfig) -> Iterator[TopicConfig]:
    """What to create the topic with: every optional setting at first, and then ever fewer."""
    needed = {name: values[0] for name, values in topic.needs.items()}
    optional = (durable | topic.starts_with).items()
    for count in range(len(optional), -1, -1):
        for chosen in combinations(optional, count):
            yield needed | dict(chosen)


def _spelt(config: TopicConfig) -> str:
    return ", ".join(f"{name}={value}" for name, value in config.items()) or "no settings"


async def _wait_for_leaders(admin: Any, names: list[str]) -> Assignments:
    """Brokers learn of a new topic one by one, and a client may ask any of them."""
    brokers = await _get_broker_ids(admin)
    for _ in range(SETTLE_TRIES):
        views = await asyncio.gather(
            *(_led(admin, node) for node in brokers), return_exceptions=True
        )
        # One that has just died is still listed, and holds nothing up.
        known = [view for view in views if isinstance(view, dict)] or [{}]
        if not (waiting := [name for name in names if any(name not in view for view in known)]):
            return {name: known[0][name] for name in names}
        await asyncio.sleep(0.1)
    raise TiergateError(f"topic {waiting[0]} has a partition with no leader")


async def _led(admin: Any, broker: int) -> Assignments:
    # All topics: asking by name would create a missing one, on a cluster that allows it.
    metadata = await admin._send_request(MetadataRequest(None), broker)
    return {
        topic["topic"]: [
            partition["replicas"]
            for partition in sorted(topic["partitions"], key=itemgetter("partition"))
        ]
        for topic in metadata.to_object()["topics"]
        if topic["partitions"] and all(each["leader"] >= 0 for each in topic["partitions"])
    }


async def configs_of(admin: Any, names: list[str]) -> dict[str, TopicConfig]:
    resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in names]
    configs = {}
    for response in await admin.describe_configs(resources):
        for code, reason, _, name, entries in response.resources:
            if code:
                raise TiergateError(
                    f"cannot check topic {name}: {reason or for_code(code).__name__}"
                )
            configs[name] = KAFKA_DEFAULTS | {entry[0]: entry[1] for entry in entries if entry[1]}
    return configs


async def alter_config(admin: Any, topic: str, changes: TopicConfig) -> None:
    """Apply `changes`. AlterConfigs replaces all of a topic's own settings, so resend the rest."""
    (described,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
    ((code, *_, entries),) = described.resources
    config = {entry[0]: entry[1] for entry in entries if entry[3] == DYNAMIC_TOPIC_CONFIG}
    if not code and config | changes != config:
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, config | changes)
        (altered,) = await admin.alter_configs([resource])
        ((code, *_),) = altered.resources
    if code:
        raise for_code(code)(topic)


def _verify(kafka: Kafka, topic: Topic, partitions: int, config: TopicConfig) -> None:
    if topic.one_partition and partitions != 1:
        raise TiergateError(
            f"topic {topic.name} has {partitions} partitions and must have 1; "
            "delete it, and Tiergate makes it anew"
        )
    actual = {name: ",".join(sorted(value.split(","))) for name, value in config.items()}
    must_be_compact = topic.needs.get("cleanup.policy") == ("compact",)
    if must_be_compact and DELETABLE_WITHOUT_EXPIRY.items() <= actual.items():
        actual["cleanup.policy"] = "compact"
    needs = topic.needs.items()
    if fixes := {name: allowed[0] for name, allowed in needs if actual[name] not in allowed}:
        found = _spelt({name: config[name] for name in fixes})
        command = format_config_command(kafka, topic.name, fixes)
        raise TiergateError(f"topic {topic.name} has {found}; fix it with: {command}")
