"""docs/privacy.md says what the topics and their stored types really hold, and for how long."""

import re
from pathlib import Path
from typing import get_args

import pytest
from msgspec import inspect

from tiergate.budget.books import Books
from tiergate.budget.entries import Claim
from tiergate.cache.answers import CachedAnswer
from tiergate.core import events
from tiergate.core.message import Message
from tiergate.engine.ports import Notice, TurnEvent
from tiergate.kafka.conversations import FOLDER_PREFIX
from tiergate.kafka.retention import last_moment
from tiergate.kafka.topics import DAY, Topics
from tiergate.learning.lesson import KEPT_SECONDS
from tiergate.learning.proposals import PROPOSALS_FOLDER
from tiergate.learning.saved_rows import ROWS_FILE
from tiergate.policy.confirmed import FILE_NAME
from tiergate.state.conversation import Conversation

PAGE = (Path(__file__).parents[1] / "docs/privacy.md").read_text()
TABLE = PAGE.partition("## Topics")[2].partition("## Disks")[0]
CELLS = [line.strip("| ").split(" | ") for line in TABLE.replace("| |", "|  |").splitlines()]
ROWS = {name: row for row in CELLS if len(row) == 5 for name in re.findall("`(.*?)`", row[0])}
TOPICS = {re.sub("tally-.*-", "tally-*-", each.name[2:]): each for each in Topics("t").all}
STORED = {
    "requests": events.Request,
    "replies": events.Reply,
    "human": events.Ticket,
    "feedback": events.Feedback,
    "replay": events.ReplaySample,
    "dead": events.DeadLetter,
    "audit": events.AuditRecord,
    "turns": TurnEvent,
    "conversations": Conversation,
    **dict.fromkeys(("to-embed", "to-lookup", "to-dispatch"), Message),
    "ledger": Claim,
    "ledger-snapshots": Books,
    "answers": CachedAnswer,
    "notices": Notice,
}
# A field of one of these names needs the page to say one of these things of its topic.
TELLING_FIELDS = {
    "text|question|prompt|payload|context|history|arguments": "messages|replies",
    "body|prompt": "tool results",
    "customer_id|conversation_id|signed_in": "(?<!request )ids|replies",
    "id|request_id": "ids|replies",
}


def fields_in(kind):
    if isinstance(kind, inspect.StructType):
        return {name for f in kind.fields for name in (f.name, *fields_in(f.type))}
    inner = [getattr(kind, name, None) for name in ("item_type", "value_type", "type")]
    inner += [*getattr(kind, "types", ()), *getattr(kind, "item_types", ())]
    return {name for each in inner if each for name in fields_in(each)}


def test_the_page_has_every_topic_and_no_other():
    assert ROWS.keys() == TOPICS.keys()


@pytest.mark.parametrize("name", TOPICS)
def test_each_topic_is_kept_as_long_as_the_page_says(name):
    topic, (_, _, of_a_customer, _, kept) = TOPICS[name], ROWS[name]
    config = {setting: values[0] for setting, values in topic.needs.items()} | topic.starts_with
    days = int(config.get("retention.ms", -1)) // DAY
    if config.get("cleanup.policy") == "compact":
        assert kept == "for ever"
    elif days < 0:
        assert kept == f"{int(config['retention.bytes']) >> 30} GiB"
    elif "compact" in config.get("cleanup.policy", ""):
        assert re.fullmatch(f"{days} days?, compacted", kept) and not topic.of_customers
    else:
        assert re.fullmatch(f"{days} days?", kept)
        until, _ = last_moment({"cleanup.policy": "delete"} | config, 0)
        assert f"at most {(until - days * DAY) // 60_000} minutes" in PAGE
    assert of_a_customer == (topic.of_customers or "nothing")


@pytest.mark.parametrize(("name", "stored"), STORED.items(), ids=list(STORED))
def test_the_page_owns_up_to_every_telling_field_of_a_stored_type(name, stored):
    _, _, of_a_customer, types, _ = ROWS[name]
    assert set(re.findall(r"\w+", types)) == {e.__name__ for e in get_args(stored) or [stored]}
    # An entry with a customer's id is never published, which the tests of the caches show.
    fields = fields_in(inspect.type_info(stored)) if name != "answers" else ()
    for names, words in TELLING_FIELDS.items():
        if any(re.fullmatch(names, field) for field in fields):
            assert re.search(words, of_a_customer), names


def test_the_page_names_the_files_that_hold_customers_words():
    days = f"{KEPT_SECONDS // 86_400} days by default"
    for name in (FOLDER_PREFIX, ROWS_FILE, f"{PROPOSALS_FOLDER}/", FILE_NAME, days):
        assert name in PAGE.partition("## Disks")[2]
