"""The steps that the recorders of all releases share. `old` is a deployment of the release."""

import io
import re

import avro.schema
import fastavro
from msgspec import json

from tests.harness import eventually
from tests.upgrade import traffic
from tests.upgrade.deployment import CLASSIFIER

KEPT_INTENTS = (
    *("shipping_fee", "return_policy", "warranty", "track_order", "cancel_order"),
    *("product_advice", "complaint"),
)
KEPT_EXAMPLES = 5
SETTINGS = {
    'pack = "pack"': f'pack = "pack"\nclassifier = "{CLASSIFIER}"',
    "# money_per_month = 2000": "money_per_month = 2000\nmemory_seconds = 3600",
}
# The stages that run while each topic's jobs are sent. Later stages are stopped first.
FILLED_BY = {
    "to-dispatch": "normalise,embed,lookup",
    "to-lookup": "normalise,embed",
    "to-embed": "normalise",
}


def set_up_shop(old, example_count=KEPT_EXAMPLES):
    """The release's starter, cut down to a few intents, and taught.tsv to train a classifier on."""
    assert old.command("init", ".").returncode == 0
    for file in old.folder.rglob("intents/*.toml"):
        if file.stem not in KEPT_INTENTS:
            file.unlink()
    for file in old.folder.rglob("pack/**/*.toml"):
        examples = rf'(?m)^((?:zh|en) = """\n(?:[^"].*\n){{{example_count}}})(?:[^"].*\n)*'
        dropped = r"(?ms)^(refund_dispute|ask_for_human|legal_or_safety) = \[.*?^\]\n"
        file.write_text(re.sub(dropped, "", re.sub(examples, r"\1", file.read_text())))
    settings = old.folder / "tiergate.toml"
    for line, changed in SETTINGS.items():
        settings.write_text(settings.read_text().replace(line, changed))
    rows = "".join(f"{text}\twarranty\n" for text in traffic.TAUGHT_BY_THE_FILE_ALONE)
    (old.folder / "taught.tsv").write_text(f"text\tintent\n{rows}")


def queue_requests(old, topic, request_schema):
    """Publish the requests of `traffic.waiting_in`, and wait until they have reached `topic`."""
    record_count, requests = len(old.log(topic).poll()), traffic.waiting_in(topic, old.prefix)
    for kind, request in requests.items():
        old.publish(as_avro(request, request_schema) if kind == "avro" else json.encode(request))
    wait_until_queued(old, topic, record_count + len(requests))


def wait_until_queued(old, topic, records):
    def queued():
        early = [id for id in old.log("replies").firsts() if id.startswith(topic)]
        assert not early, f"answered before {topic}: {[old.first('replies', id) for id in early]}"
        return len(old.log(topic).poll()) == records

    eventually(queued)


def as_avro(request, schema):
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, json.decode(schema), request)
    return b"\xc3\x01" + avro.schema.parse(schema).fingerprint("CRC-64-AVRO") + buffer.getvalue()
