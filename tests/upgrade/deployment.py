"""Saves all that a deployment stored, and puts it back on another broker as if newly written.

Holds, cached answers, windows and the month's spend all end with time. So restoring moves every
stored moment forward by the samples' age, and changes nothing else.
"""

import gzip
import re
import shutil
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import ConfigResource, ConfigSource, NewTopic
from msgspec import Struct, json, msgpack

from tests.harness import Pipeline, eventually, variables
from tiergate.core.events import Reply
from tiergate.kafka.codecs import Decoder

SAMPLES = Path(__file__).parent / "samples"
CLASSIFIER = "classifier.safetensors"
# Jobs name the topics that their replies go to, so the prefix cannot be a new one for each run.
PREFIX = "upgraded"
OWN_REPLIES = "replies.default.widget"
GROUPS = {
    "normalise": "requests",
    "embed": "to-embed",
    "lookup": "to-lookup",
    "dispatch": "to-dispatch",
    "converse": "turns",
    "tally": "audit",
}
JOB_TOPICS = ("to-embed", "to-lookup", "to-dispatch")
IN_MSGPACK = (*JOB_TOPICS, "turns", "conversations", "ledger", "ledger-snapshots", "audit-index")
WINDOW_SECONDS = 60
DAY_SECONDS = 86_400


class SavedTopic(Struct):
    config: dict[str, str]
    # The keys and values of each partition, from offset 0.
    partitions: list[list[tuple[bytes | None, bytes]]]


class Saved(Struct):
    at: float
    topics: dict[str, SavedTopic]
    # Each stage's committed offset in each partition; negative where it has none.
    committed: dict[str, list[int]]


class UpgradedPipeline(Pipeline):
    """A deployment under the samples' prefix. Its folder starts empty."""

    def __init__(self, bootstrap, folder, prefix=PREFIX):
        super().__init__(bootstrap, folder)
        shutil.rmtree(folder)
        folder.mkdir()
        self.prefix, self.kafka = prefix, self.kafka.model_copy(update={"prefix": prefix})
        self.env |= variables(kafka__prefix=prefix)

    def save_files(self, samples, *ignored_patterns):
        """Copy the deployment's directory to `samples`, with the classifier file compressed."""
        ignore = shutil.ignore_patterns("*.log", CLASSIFIER, *ignored_patterns)
        shutil.copytree(self.folder, samples / "shop", ignore=ignore)
        classifier = (self.folder / CLASSIFIER).read_bytes()
        (samples / f"{CLASSIFIER}.gz").write_bytes(gzip.compress(classifier, mtime=0))

    def restore_files(self, samples):
        shutil.copytree(samples / "shop", self.folder, dirs_exist_ok=True)
        (self.folder / CLASSIFIER).write_bytes(read_classifier_sample(samples))

    def wait_for_replies(self, request_ids):
        """Return `{id: (reply, topic suffix, is_avro)}` for the first reply to each request."""
        decode = Decoder(Reply)

        def find_replies():
            found = {}
            for topic in ("replies", OWN_REPLIES):
                for _, value in self.log(topic).poll():
                    found.setdefault((reply := decode(value)).id, (reply, topic, value[:1] != b"{"))
            return found.keys() >= set(request_ids) and found

        return eventually(find_replies)

    def report_of(self, *arguments):
        done = self.command(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.decode(done.stdout)

    def save(self):
        topics = {
            name.removeprefix(f"{self.prefix}."): SavedTopic(
                self._own_config(name), [self._records(name, n) for n in sorted(topic.partitions)]
            )
            for name, topic in sorted(self.admin.list_topics(timeout=30).topics.items())
            if name.startswith(f"{self.prefix}.")
        }
        committed = {
            stage: [self.committed(stage, suffix, n) for n in range(len(topics[suffix].partitions))]
            for stage, suffix in GROUPS.items()
            if suffix in topics
        }
        return Saved(time.time(), topics, committed)

    def restore(self, saved, shift):
        new = [
            NewTopic(self.topic(suffix), len(topic.partitions), config=topic.config)
            for suffix, topic in saved.topics.items()
        ]
        for created in self.admin.create_topics(new).values():
            created.result()
        eventually(lambda: {t.topic for t in new} <= set(self.admin.list_topics(timeout=30).topics))
        # Idempotence keeps the order of a partition's records when the producer retries.
        options = {"enable.idempotence": True, "log_level": 0}
        producer = Producer({"bootstrap.servers": self.bootstrap, **options})
        # The broker sets an erasure's timestamp, which must not precede the records that it covers.
        for suffix in sorted(saved.topics, key=lambda suffix: suffix == "erasures"):
            topic = saved.topics[suffix]
            moved = shift.in_msgpack if suffix in IN_MSGPACK else shift.in_json
            for partition, records in enumerate(topic.partitions):
                for key, value in records:
                    key = key and shift.in_json(key)
                    producer.produce(self.topic(suffix), moved(value), key, partition)
            assert producer.flush(60) == 0
        for stage, offsets in saved.committed.items():
            topic = self.topic(GROUPS[stage])
            if places := [TopicPartition(topic, n, at) for n, at in enumerate(offsets) if at >= 0]:
                with self._consumer(stage) as consumer:
                    consumer.commit(offsets=places, asynchronous=False)

    def _consumer(self, group):
        options = {"group.id": self.topic(group), "enable.auto.commit": False, "log_level": 0}
        return closing(Consumer({"bootstrap.servers": self.bootstrap, **options}))

    def _own_config(self, name):
        (described,) = self.admin.describe_configs([ConfigResource("topic", name)]).values()
        own = ConfigSource.DYNAMIC_TOPIC_CONFIG.value
        return {key: each.value for key, each in described.result().items() if each.source == own}

    def _records(self, name, partition):
        with self._consumer("unused") as consumer:
            place, records = TopicPartition(name, partition, 0), []
            _, end = consumer.get_watermark_offsets(place, timeout=30)
            consumer.assign([place])
            while len(records) < end:
                records += consumer.consume(end - len(records), timeout=1)
        assert [record.offset() for record in records] == list(range(end))
        return [(record.key(), record.value()) for record in records]


class TimeShift:
    """Moves the moments of a recording to the present, by a whole number of windows.

    A moment is any number that, as seconds or milliseconds since 1970, is near the recording.
    """

    def __init__(self, recorded_at):
        self._recorded_at, now = recorded_at, time.time()
        self.seconds = int(now - recorded_at) // WINDOW_SECONDS * WINDOW_SECONDS
        self._old_month, self.month = month_start(recorded_at), month_start(now)

    def in_json(self, data):
        return re.sub(rb"(?<=[:,\[ ])\d{10,13}\b", lambda m: b"%d" % self._moved(int(m[0])), data)

    def in_msgpack(self, data):
        # Apart from the timestamps, this changes only the width of some maps' length headers.
        return msgpack.encode(self._moved(msgpack.decode(data)))

    def _moved(self, value):
        match value:
            case list():
                return [self._moved(each) for each in value]
            case dict():
                return {self._moved(key): self._moved(each) for key, each in value.items()}
            case bytes() if b"month_began" in value:  # A snapshot, inside its one part.
                return self.in_msgpack(value)
            case int() if value == self._old_month:
                return self.month
            case int() | float():
                for a_second in (1, 1000):
                    if abs(value / a_second - self._recorded_at) < 8 * DAY_SECONDS:
                        return value + self.seconds * a_second
        return value


def read_classifier_sample(samples):
    return gzip.decompress((samples / f"{CLASSIFIER}.gz").read_bytes())


def month_start(at):
    """In milliseconds, as the ledger counts."""
    moment = datetime.fromtimestamp(at, UTC)
    return int(datetime(moment.year, moment.month, 1, tzinfo=UTC).timestamp()) * 1000
