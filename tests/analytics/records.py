"""Made-up audit records, and a way to put them in a real audit topic as a worker would."""

import secrets

from msgspec import json

from tiergate.audit.index import Indexer, encode_block
from tiergate.core.events import ClaimMade, ModelUse, Outcome, PremiumCall, Reply
from tiergate.kafka.codecs import encode
from tiergate.kafka.outbox import outbox
from tiergate.kafka.topics import Topics, ensure_topics
from tiergate.settings import Kafka, Settings

# 2027-01-01T00:00Z
START = 1_798_761_600_000


def outcome(offset, **fields):
    received_at = fields.setdefault("received_at", START + offset)
    nothing = "customer conversation confidence runner_up runner_up_confidence similarity"
    usual = dict.fromkeys([*nothing.split(), "refused_by", "reason", "cause"]) | {
        "tenant": "shop",
        "id": f"r{offset}",
        "attempt": f"a{offset}",
        "at": received_at + 3,
        "intent": "shipping_fee",
        "policy": "4412406896b8",
        "partition": 0,
        "offset": offset,
        "language": "en",
        "path": ["rules"],
        "tier": "faq",
        "source": "faq",
        "degraded": False,
        "tools": [],
        "calls": [],
        "claims": [],
        "cost": sum(each.cost for each in fields.get("calls", [])),
        "queued_milliseconds": 1,
    }
    return Outcome(**usual | fields)


def call(size, cost, **fields):
    usual = {"status": "ok", "input_tokens": 400, "output_tokens": 50, "milliseconds": 300}
    return ModelUse(size=size, model=f"the-{size}", cost=cost, **usual | fields)


def claim(verdict="granted", lane="escalation", reason="low_confidence"):
    return ClaimMade(lane=lane, reason=reason, verdict=verdict)


def by_small(offset, **fields):
    usual = {
        "path": ["rules", "exact", "classifier", "semantic", "small"],
        "intent": "track_order",
        "confidence": 0.9,
        "runner_up": "cancel_order",
        "runner_up_confidence": 0.05,
        "tier": "small",
        "source": "small",
        "calls": [call("small", 100)],
    }
    return outcome(offset, **usual | fields)


def escalated(offset, grant, **fields):
    """The announcement of the premium call, and the outcome."""
    calls = [call("small", 100), call("large", 2_000, grant=grant)]
    usual = {"source": "large", "reason": "low_confidence", "calls": calls, "claims": [claim()]}
    ended = by_small(offset, **usual | fields)
    shared = ("tenant", "id", "attempt", "received_at", "intent", "policy", "reason")
    announced = PremiumCall(
        **{name: getattr(ended, name) for name in shared},
        at=ended.received_at + 1,
        lane=ended.claims[0].lane,
        round=1,
        grant=grant,
        model="the-large",
        reserved=9_000,
    )
    return [announced, ended]


def denied(offset, **fields):
    refusal = {"reason": "low_confidence", "cause": "lane_empty", "claims": [claim("lane_empty")]}
    return by_small(offset, degraded=True, **refusal | fields)


def key_of(record):
    kind = "outcome" if isinstance(record, Outcome) else f"call-{record.round}"
    return json.encode((record.tenant, record.id, record.attempt, kind))


async def new_deployment(bootstrap, partitions=1):
    kafka = Kafka(bootstrap=bootstrap, prefix=f"t{secrets.token_hex(4)}", partitions=partitions)
    await ensure_topics(kafka)
    return Settings(kafka=kafka)


async def publish(kafka, records, encoding="json", partition=0, indexed=False, batch=1_000):
    """Bytes are published as they are. `indexed` is for a partition that is still empty."""
    topics, indexer = Topics(kafka.prefix), Indexer()
    async with outbox(kafka) as box:
        for offset, record in enumerate(records):
            if isinstance(record, bytes):
                box.put(topics.audit, secrets.token_bytes(8), record, partition)
                continue
            box.put(topics.audit, key_of(record), encode(record, encoding), partition)
            if indexed and (full := indexer.note(partition, offset, record.id, record.received_at)):
                box.put(topics.audit_index, b"%d-%d" % (partition, full.first), encode_block(full))
            if offset % batch == 0:
                await box.drain()


def reply_to(request, text="An answer.", **fields):
    about = {"id": request["id"], "tenant": request.get("tenant", "default"), "attempt": "a"}
    usual = {"conversation_id": request.get("conversation_id"), "source": "small", "tier": "small"}
    return Reply(text=text, **about | usual | fields)


async def put(kafka, suffix, events):
    """Bytes go as they are, and the rest as JSON. All go to one partition, so their order holds."""
    async with outbox(kafka) as box:
        for event in events:
            value = event if isinstance(event, bytes) else json.encode(event)
            box.put(f"{kafka.prefix}.{suffix}", b"", value, 0)
