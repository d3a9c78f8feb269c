"""Real worker processes on the real broker, seen from outside through confluent-kafka."""

import asyncio
import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)

from tests.provider import Behaviour, watched_upstreams
from tiergate.agents import READY
from tiergate.sandbox.broker import embedded_broker, free_port
from tiergate.sandbox.starter import write_starter
from tiergate.settings import Kafka

TIERGATE = [sys.executable, "-m", "tiergate"]


def eventually(check, seconds=60):
    """The first true result. The limit is there only to end a hang."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.02)
    return result


async def until(check):
    """Waits like `eventually`, while the test's own loop goes on running."""
    await asyncio.to_thread(eventually, check)


def fetch(url):
    """The status and the body; no status while nothing listens."""
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc, timeout=30)
    try:
        connection.request("GET", f"{parts.path}?{parts.query}")
        response = connection.getresponse()
        return response.status, response.read().decode()
    except ConnectionError:
        return None, ""
    finally:
        connection.close()


@contextmanager
def in_background(manager):
    """Holds an async context manager open on a thread of its own."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        value = asyncio.run_coroutine_threadsafe(manager.__aenter__(), loop).result()
        try:
            yield value
        finally:
            asyncio.run_coroutine_threadsafe(manager.__aexit__(None, None, None), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class ScratchBroker(NamedTuple):
    address: str
    pid: int
    folder: Path


@contextmanager
def scratch_broker():
    """A real Apache Kafka, and a temporary folder that is deleted once the broker has stopped."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, port = Path(scratch), free_port()
        with in_background(embedded_broker(port, folder / "broker")) as broker:
            yield ScratchBroker(f"127.0.0.1:{port}", broker.pid, folder)


def variables(**settings):
    """budget__escalation__rate=0 becomes TIERGATE_BUDGET__ESCALATION__RATE."""
    return {
        f"TIERGATE_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
        for name, value in settings.items()
    }


class TopicLog:
    """All that a topic holds, as (key, value) bytes."""

    def __init__(self, bootstrap, topic):
        options = {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        self.consumer = Consumer({"bootstrap.servers": bootstrap, "log_level": 0, **options})
        partitions = self.consumer.list_topics(topic, timeout=30).topics[topic].partitions
        self.consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in partitions])
        self.records, self._events, self._firsts, self._parsed = [], [], {}, 0
        self.times = []
        self._topic, self._read_to = topic, dict.fromkeys(partitions, 0)

    def poll(self):
        """Up to the topic's end, so that what is not here has not been published."""
        for partition in self._read_to:
            self._catch_up(partition)
        return self.records

    def _catch_up(self, partition):
        where = TopicPartition(self._topic, partition)
        start, end = eventually(lambda: self._watermarks(where))
        heard_at = time.monotonic()
        while max(start, self._read_to[partition]) < end:
            if fetched := self.consumer.consume(5000, timeout=0.005):
                self._take(fetched)
                heard_at = time.monotonic()
            # A transaction's marker takes an offset, and moves the position with no record.
            (position,) = self.consumer.position([where])
            self._read_to[partition] = max(self._read_to[partition], position.offset)
            assert time.monotonic() < heard_at + 60, f"{where} was not read up to {end}"

    def _watermarks(self, where):
        """A partition's first offset and its end, or None while its leader does not answer."""
        with suppress(KafkaException):
            return self.consumer.get_watermark_offsets(where, timeout=10)

    def _take(self, fetched):
        for record in fetched:
            if not record.error():
                self.records.append((record.key(), record.value()))
                self.times.append(record.timestamp()[1])
                self._read_to[record.partition()] = record.offset() + 1

    def events(self):
        self.firsts()
        return list(self._events)

    def firsts(self):
        """The first event with each id. A long run polls this, beside its simulated providers."""
        new = self.poll()[self._parsed :]
        self._parsed += len(new)
        for event in (json.loads(value) for _, value in new if value and value[:1] == b"{"):
            self._events.append(event)
            self._firsts.setdefault(event.get("id"), event)
        return self._firsts


class Process:
    def __init__(self, arguments, folder, env):
        self.log = folder / f"{arguments[0]}-{secrets.token_hex(3)}.log"
        with self.log.open("w") as output:
            self.popen = subprocess.Popen(
                [*TIERGATE, *arguments], cwd=folder, env=env, stdout=output, stderr=output
            )

    def output(self):
        return self.log.read_text()

    def wait_for(self, words):
        eventually(lambda: words in self.output() or self.popen.poll() is not None, 170)
        assert words in self.output(), self.output()
        return self

    def stop(self, how=signal.SIGTERM):
        self.popen.send_signal(how)
        return self.popen.wait(90)


class Pipeline:
    """One deployment, under a prefix of its own.

    Its models and shop are simulated. The models answer at once, and are sure.
    """

    def __init__(self, bootstrap, folder, **settings):
        self.bootstrap, self.folder, self.prefix = bootstrap, folder, f"t{secrets.token_hex(4)}"
        partitions = settings.get("kafka__partitions", 2)
        self.kafka = Kafka(bootstrap=bootstrap, prefix=self.prefix, partitions=partitions)
        self._stack, self._logs = ExitStack(), {}
        self.upstreams = upstreams = self._stack.enter_context(in_background(watched_upstreams()))
        self.small, self.large, self.shop = upstreams.small, upstreams.large, upstreams.shop
        write_starter(folder)
        place = variables(
            kafka__bootstrap=bootstrap,
            kafka__prefix=self.prefix,
            kafka__partitions=partitions,
            kafka__session_seconds=6,
        )
        self.env = os.environ | upstreams.environment() | place | variables(**settings)
        self.producer = Producer({"bootstrap.servers": bootstrap, "linger.ms": 0, "log_level": 0})
        self.admin = AdminClient({"bootstrap.servers": bootstrap, "log_level": 0})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close_logs()
        self._stack.close()

    def close_logs(self):
        """An open log asks the broker for news a hundred times a second."""
        while self._logs:
            self._logs.popitem()[1].consumer.close()

    def behave(self, small=None, large=None):
        self.small.behaviour, self.large.behaviour = small or Behaviour(), large or Behaviour()

    def spawn(self, *arguments, **settings):
        process = Process(arguments, self.folder, self.env | variables(**settings))
        self._stack.callback(process.stop, signal.SIGKILL)
        return process

    def start_worker(self, *options, **settings):
        return self.spawn("run", *options, **settings).wait_for(READY)

    def command(self, *arguments, **settings):
        env = self.env | variables(**settings)
        return subprocess.run(
            [*TIERGATE, *arguments], cwd=self.folder, env=env, capture_output=True, text=True
        )

    def topic(self, suffix):
        return f"{self.prefix}.{suffix}"

    def create_topic(self, suffix, partitions=1, **config):
        config = {name.replace("_", "."): value for name, value in config.items()}
        topic = NewTopic(self.topic(suffix), partitions, config=config)
        self.admin.create_topics([topic])[topic.topic].result()
        eventually(lambda: topic.topic in self.admin.list_topics(timeout=30).topics)

    def refuse_records(self, suffix, refusing=True):
        """Makes the broker reject everything that is published to the topic."""
        change = AlterConfigOpType.SET if refusing else AlterConfigOpType.DELETE
        entry = ConfigEntry("max.message.bytes", "0", incremental_operation=change)
        topic = ConfigResource("topic", self.topic(suffix), incremental_configs=[entry])
        self.admin.incremental_alter_configs([topic])[topic].result()

        def limit():
            return self.admin.describe_configs([topic])[topic].result()[entry.name].value

        eventually(lambda: (limit() == "0") == refusing)

    def committed(self, stage, suffix, partition=0):
        """The stage's committed offset; negative while there is none."""
        reader = Consumer({"bootstrap.servers": self.bootstrap, "group.id": self.topic(stage)})
        with closing(reader):
            return reader.committed([TopicPartition(self.topic(suffix), partition)], 30)[0].offset

    def group_state(self, stage):
        """The state of the stage's consumer group, such as STABLE; None if the broker is silent."""
        group = self.topic(stage)
        # After a broker's restart, the admin client can wait in vain for the coordinator.
        with suppress(KafkaException):
            asked = self.admin.describe_consumer_groups([group], request_timeout=2)
            return asked[group].result().state.name

    def log(self, suffix):
        if suffix not in self._logs:
            self._logs[suffix] = TopicLog(self.bootstrap, self.topic(suffix))
        return self._logs[suffix]

    def publish(self, value, **where):
        self.producer.produce(self.topic("requests"), value, **where)

    def send(self, text, partition=-1, **fields):
        """Returns the request's id."""
        request = {"id": secrets.token_hex(6), "text": text, **fields}
        self.publish(json.dumps(request), partition=partition)
        return request["id"]

    def about(self, suffix, id):
        return [event for event in self.log(suffix).events() if event.get("id") == id]

    def first(self, suffix, id):
        return eventually(lambda: self.about(suffix, id))[0]

    def ask(self, text, **fields):
        return self.first("replies", self.send(text, **fields))

    def replies(self, ids, seconds=90):
        """The first reply to each."""

        def all_answered():
            found = self.log("replies").firsts()
            return all(id in found for id in ids) and [found[id] for id in ids]

        return eventually(all_answered, seconds)

    def audit(self, kind):
        return [event for event in self.log("audit").events() if event["kind"] == kind]

    def outcome(self, id):
        return eventually(lambda: [each for each in self.audit("outcome") if each["id"] == id])[0]
