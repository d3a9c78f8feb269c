"""Requests from producers that compress, or that write in transactions."""

import json

import pytest
from confluent_kafka import Producer


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_producers_are_read(running, codec):
    producer = Producer({"bootstrap.servers": running.bootstrap, "compression.type": codec})
    request = {"id": codec, "text": "运费多少", "padding": "compressible " * 500}
    producer.produce(running.topic("requests"), json.dumps(request))
    producer.flush()
    assert running.first("replies", codec)["intent"] == "shipping_fee"


def test_an_aborted_transaction_is_not_answered(running):
    producer = Producer({"bootstrap.servers": running.bootstrap, "transactional.id": "test"})
    producer.init_transactions()
    for id, end in (("aborted", producer.abort_transaction), ("kept", producer.commit_transaction)):
        producer.begin_transaction()
        request = json.dumps({"id": id, "text": "hi", "conversation_id": "one partition"})
        producer.produce(running.topic("requests"), request, partition=0)
        producer.flush()
        end()
    assert running.first("replies", "kept")["source"] == "faq"
    assert not running.about("replies", "aborted")
    # The test's own reader must also get past the marker that now ends the partition.
    assert running.about("requests", "kept")


def test_a_yes_runs_though_a_transactions_marker_ends_its_partition(running, tenant):
    ids = {"tenant": tenant, "customer_id": "c7", "conversation_id": "in a transaction"}
    assert running.ask("cancel order 20270102062", **ids)["confirm"]
    producer = Producer({"bootstrap.servers": running.bootstrap, "transactional.id": "yes"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(running.topic("requests"), json.dumps({"id": "yes", "text": "yes"} | ids))
    producer.commit_transaction()
    assert "is cancelled" in running.first("replies", "yes")["text"]
