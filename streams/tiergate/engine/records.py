"""The public events that tell of one answer, or of a record that could have none."""

import hashlib

from msgspec import json, structs
from pydantic import SecretStr

from tiergate.core.arrivals import Arrival, Rejection
from tiergate.core.digest import digest
from tiergate.core.events import (
    ClaimMade,
    DeadLetter,
    ModelUse,
    Outcome,
    ReplaySample,
    Reply,
    Ticket,
    ToolUse,
)
from tiergate.core.message import Answer, Message, Notes, Offer
from tiergate.core.trace import Nearest, Wrote
from tiergate.engine.decisions import Answered
from tiergate.policy.policy import Policy
from tiergate.state.moves import Finished
from tiergate.text.language import language_of
from tiergate.text.masking import mask_secrets
from tiergate.text.structured_masking import mask_payload

# What a request gets if its customer is erased before it is answered.
ERASED = Answer(text="", source="error", cause="erased")


def reply(message: Message, attempt: str, done: Answered) -> Reply:
    answer = done.answer
    return Reply(
        id=message.id,
        attempt=attempt,
        tenant=message.tenant,
        conversation_id=message.conversation_id,
        text=answer.text,
        intent=done.route.intent,
        tier=done.route.tier,
        source=answer.source,
        degraded=answer.degraded,
        reason=answer.reason,
        cause=answer.cause,
        confirm=answer.offer.writes if answer.offer else [],
        sources=_sources(done),
    )


def _sources(done: Answered) -> list[str]:
    """Only a model's words can rest on a passage. A template's, or an offer's, do not."""
    if not done.route.passages or done.answer.offer or done.answer.source in ("faq", "human"):
        return []
    return list(dict.fromkeys(passage.source for passage in done.route.passages))


def finished(
    message: Message,
    reply: Reply,
    offer: Offer | None,
    sets_topic: bool,
    notes: Notes | None = None,
) -> Finished:
    address, origin = message.return_address, message.origin
    kept = message.customer_id, offer, sets_topic, notes
    return Finished(message.thread, reply, address, origin, *kept, message.received_at)


def erased(turn: Finished) -> Finished:
    """The end of an erased customer's turn, with nothing of theirs in it."""
    empty = structs.replace(
        turn.reply, text="", source=ERASED.source, cause=ERASED.cause, confirm=[], sources=[]
    )
    return structs.replace(turn, reply=empty, customer_id=None, offer=None, notes=None)


def ticket(message: Message, attempt: str, done: Answered) -> Ticket:
    return Ticket(
        id=message.id,
        attempt=attempt,
        tenant=message.tenant,
        customer_id=message.customer or (done.answer.notes or message.notes).signed_in,
        conversation_id=message.conversation_id,
        text=message.text,
        history=message.history,
        context=message.context,
        language=message.language,
        intent=done.route.intent,
        cause=str(done.answer.cause),
        held=message.conversation_id is not None and not done.answer.degraded,
        writes=[each.tool for each in done.trace if isinstance(each, Wrote)],
        received_at=message.received_at,
        written=(done.answer.notes or message.notes).written,
    )


def replay_sample(message: Message, attempt: str, done: Answered, policy: Policy) -> ReplaySample:
    notice = "\n" + policy.messages.degraded[message.language]
    return ReplaySample(
        id=message.id,
        attempt=attempt,
        tenant=message.tenant,
        intent=done.route.intent,
        reason=done.answer.reason,
        cause=done.answer.cause,
        prompt=done.prompt,
        history=message.history,
        text=message.text,
        answer=done.answer.text.removesuffix(notice),
        received_at=message.received_at,
    )


def error_reply(rejection: Rejection, attempt: str, policy: Policy | None) -> Reply:
    text = ""
    if policy:
        language = language_of(rejection.text_sample) or policy.pack.general.language
        text = policy.messages.unreadable[language]
    return Reply(
        id=str(rejection.id),
        attempt=attempt,
        tenant=str(rejection.tenant),
        conversation_id=rejection.conversation_id,
        text=text,
        source="error",
        cause=rejection.cause,
    )


def dead_letter(rejection: Rejection) -> DeadLetter:
    return DeadLetter(
        cause=rejection.cause,
        detail=mask_secrets(rejection.detail),
        topic=rejection.topic,
        partition=rejection.partition,
        offset=rejection.offset,
        id=rejection.id,
        tenant=rejection.tenant,
        size=len(rejection.payload),
        payload=mask_payload(rejection.payload),
    )


def failed_to_read(arrival: Arrival, topic: str) -> Rejection:
    """For a valid request on which a bug in Tiergate has struck."""
    request = arrival.request
    return Rejection(
        cause="internal_error",
        detail="a bug in Tiergate; the worker's log says where",
        topic=topic,
        partition=arrival.partition,
        offset=arrival.offset,
        payload=json.encode(request),
        tenant=request.tenant,
        id=request.id,
        conversation_id=request.conversation_id,
        return_address=arrival.return_address,
    )


def tenant_gone(message: Message, topic: str) -> Rejection:
    return Rejection(
        cause="unknown_tenant",
        detail="this worker's settings lack the tenant",
        topic=topic,
        partition=message.partition,
        offset=message.offset,
        payload=json.encode(message),
        tenant=message.tenant,
        id=message.id,
        conversation_id=message.conversation_id,
        return_address=message.return_address,
    )


class Auditor:
    """Writes outcomes. They name customers and conversations only by a keyed hash."""

    def __init__(self, hash_key: SecretStr | None) -> None:
        self._key = hash_key and hashlib.sha256(hash_key.get_secret_value().encode()).digest()

    def outcome(
        self,
        message: Message,
        attempt: str,
        done: Answered,
        policy: Policy,
        began: float,
        now: float,
    ) -> Outcome:
        """`began` is when the answering stage took the request up."""
        route, answer = done.route, done.answer
        outcome = Outcome(
            tenant=message.tenant,
            id=message.id,
            attempt=attempt,
            received_at=message.received_at,
            at=int(now * 1000),
            intent=route.intent,
            policy=policy.version,
            partition=message.partition,
            offset=message.offset,
            customer=self._pseudonym(message.tenant, message.customer_id),
            conversation=self._pseudonym(message.tenant, message.conversation_id),
            language=message.language,
            path=[],
            confidence=route.confidence,
            runner_up=route.runner_up,
            runner_up_confidence=route.runner_up_confidence,
            similarity=None,
            refused_by=None,
            tier=route.tier,
            source=answer.source,
            degraded=answer.degraded,
            reason=answer.reason,
            cause=answer.cause,
            tools=[],
            calls=[],
            claims=[],
            cost=0,
            queued_milliseconds=max(
                0, int((began + done.seconds_queued) * 1000) - message.received_at
            ),
            guess=route.guess,
            sources=_sources(done),
        )
        for each in done.trace:
            if isinstance(each, str):
                outcome.path.append(each)
            elif isinstance(each, Nearest):
                outcome.neighbour, outcome.similarity = each.request_id, each.similarity
                outcome.refused_by = each.refused_by
            elif isinstance(each, ModelUse):
                outcome.calls.append(each)
                outcome.cost += each.cost
            elif isinstance(each, ToolUse):
                outcome.tools.append(structs.replace(each, after_calls=len(outcome.calls)))
            elif isinstance(each, ClaimMade):
                outcome.claims.append(each)
        return outcome

    def _pseudonym(self, tenant: str, name: str | None) -> str | None:
        return digest(tenant, name, key=self._key).hex() if name and self._key else None
