"""Judges consent (P7) and order (P8) from the topics and the upstreams' own logs."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from msgspec import msgpack

from tiergate.engine.ports import Shown, TurnEvent

GRACE_MS = 2000
# A worker may date an offer this much before the broker's acknowledgement of it.
ACKNOWLEDGEMENT_MS = 1000
STALE_MS = 120_000
MARKED = re.compile(r"#(talk\d+)-\d+$", re.MULTILINE)
# A provider is shown a placeholder where the customer saw an e-mail address.
_AN_ADDRESS = re.compile(r"\[email_\w+\]|[a-z]+@example\.com")


@dataclass
class Transcript:
    """One conversation. Requests and replies are the first of each id, with their time as `at`."""

    requests: list = field(default_factory=list)
    replies: list = field(default_factory=list)
    # The chat turns of each call to a model.
    prompts: list = field(default_factory=list)
    # For each offer's id, pairs of times: when a worker took the offer as shown, and when the turns
    # topic recorded that.
    showings: dict = field(default_factory=dict)

    def agreements(self):
        """Each yes that may be taken as a consent, with the offer that it was to."""
        replies, shown = {each["id"]: each for each in self.replies}, None
        for request, following in pairwise([*self.requests, None]):
            is_seen = shown and shown["at"] <= request["at"] + ACKNOWLEDGEMENT_MS
            is_stopped = following and following["at"] < request["at"] + GRACE_MS
            if request["text"] == "yes" and is_seen and shown["confirm"] and not is_stopped:
                yield request, shown
            shown = replies[request["id"]] if replies[request["id"]]["text"] else shown

    def excuse(self, yes, offer):
        """Why such a yes need not have led to a write, if the logs show a reason."""
        if yes["at"] < offer["at"]:
            return "sent before the offer was published"
        showings = self.showings.get(offer["id"], [])
        is_logged = any(logged <= yes["at"] + GRACE_MS for _, logged in showings)
        if not is_logged or any(since > yes["at"] for since, _ in showings):
            return "sent before a worker knew that the offer was published"
        reply = next(each for each in self.replies if each["id"] == yes["id"])
        later = self.requests[self.requests.index(yes) + 1 :]
        if later and later[0]["at"] <= reply["at"]:
            return "followed by another message before its reply"
        if reply["at"] - yes["at"] > STALE_MS or str(reply["cause"]).startswith("tool_"):
            return "stale, or its tool could not be called"
        return None


def transcripts(requests, replies, turns, prompts):
    """The first three are TopicLogs. A conversation has its customer's name."""
    found = defaultdict(Transcript)
    for name, log in (("requests", requests), ("replies", replies)):
        firsts = {}
        for (_, value), at in zip(log.poll(), log.times, strict=True):
            if (event := json.loads(value))["id"].startswith("talk"):
                firsts.setdefault(event["id"], event | {"at": at})
        for event in firsts.values():
            getattr(found[event["conversation_id"]], name).append(event)
    decode = msgpack.Decoder(TurnEvent).decode
    for (_, value), logged in zip(turns.poll(), turns.times, strict=True):
        if isinstance(shown := decode(value), Shown) and shown.request_id.startswith("talk"):
            showings = found[shown.request_id.partition("-")[0]].showings
            showings.setdefault(shown.request_id, []).append((shown.at, logged))
    for name, its in prompts.items():
        found[name].prompts = its
    return dict(found)


def check_consent(talks, calls):
    """`calls` is the shop's log of writes. It takes each idempotency key's effect once.

    Returns what became of the yeses.
    """
    assert calls, "the run made no write, so it shows nothing"
    effects = {}
    for call in calls:
        first = effects.setdefault(call["key"], call)
        assert (first["customer"], first["write"]) == (call["customer"], call["write"]), (
            f"two writes, one key: {call}"
        )
    used = set()
    for call in effects.values():
        talk = talks.get(call["customer"], Transcript())
        yeses = {
            yes["id"]
            for yes, offer in talk.agreements()
            if call["write"] in offer["confirm"] and yes["at"] + GRACE_MS <= call["at"]
        }
        assert yeses, f"a write without a yes to it: {call}, {talk}"
        assert yeses - used, f"one yes, two keys: {call}, {talk}"
        used.add(min(yeses - used))
    fates = Counter()
    for talk in talks.values():
        for yes, offer in talk.agreements():
            fate = "written" if yes["id"] in used else talk.excuse(yes, offer)
            assert fate, f"a yes without its write: {yes}, {talk}"
            fates[fate] += 1
    return fates


def check_order(talks):
    assert any(talk.prompts for talk in talks.values()), "no model saw a conversation"
    for talk in talks.values():
        ids = [each["id"] for each in talk.requests]
        assert [each["id"] for each in talk.replies] == ids, f"replies out of order: {talk}"
        for reply in talk.replies:
            if into := reply["merged_into"]:
                assert into in ids[ids.index(reply["id"]) + 1 :], f"merged into nothing: {talk}"
        for prompt in talk.prompts:
            _check_prompt(talk, prompt)


def _check_prompt(talk, prompt):
    """It has every request for a change so far, and every earlier reply as the customer saw it."""
    lines = [line for role, text in prompt if role == "user" for line in text.split("\n")]
    seen = [line for line in lines if MARKED.search(line)]
    said = [each["text"] for each in talk.requests if MARKED.search(each["text"])]
    assert seen == said[: len(seen)], f"a prompt out of order: {prompt}, {talk}"
    ours = [_AN_ADDRESS.sub("", text) for role, text in prompt if role == "assistant"]
    shown = [_AN_ADDRESS.sub("", each["text"]) for each in talk.replies if each["text"]]
    latest = [each["text"] for each in talk.requests].index(seen[-1])
    due = sum(bool(each["text"]) for each in talk.replies[:latest])
    assert ours == shown[: max(due, len(ours))], f"a prompt lacks a reply: {prompt}, {talk}"
