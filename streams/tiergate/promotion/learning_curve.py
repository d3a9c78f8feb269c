"""How the router changes as it learns: the same messages through the engine after each lesson.

The engine, the classifier and the lessons are the real ones. The models are simulated, and there is
no broker, so the CPU is the engine's alone.
"""

import random
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from msgspec import Struct, json

from tiergate.budget.local import LocalLedger
from tiergate.cache.semantic import SemanticIndex
from tiergate.core.arrivals import Arrival, ReturnAddress
from tiergate.core.events import DEFAULT_TENANT, Reply, Request
from tiergate.core.ports import Completion, Json, ToolCall, ToolResult, Usage
from tiergate.engine.local import Event, LocalPipeline
from tiergate.engine.ports import Sink
from tiergate.engine.stages import Engine, Ports
from tiergate.ladder.assembly import Callees
from tiergate.learning.labeller import CHARACTERS_A_MESSAGE, INSTRUCTIONS, MOST_A_CALL
from tiergate.learning.lesson import Lesson, Teaching
from tiergate.learning.selection import as_read
from tiergate.learning.traffic import traffic_row
from tiergate.learning.writers import writer_of
from tiergate.policy.catalogue import Catalogue
from tiergate.policy.pack import OUT_OF_SCOPE, Pack
from tiergate.policy.policy import Policy
from tiergate.policy.texts import Examples
from tiergate.routing.configured import configured_encoder
from tiergate.routing.finder import RouteFinder
from tiergate.rows import read_rows, text_in
from tiergate.settings import Budget, Settings
from tiergate.text.masking import mask_secrets
from tiergate.text.normalise import normalise

TEACHER_ACCURACY = 0.85
MESSAGES_A_BATCH = 20
# No claim is denied, so the premium share is what the router asks for.
_AMPLE = Budget.model_validate({"routed": {"burst": 10**9}, "escalation": {"burst": 10**9}})


class Sample(NamedTuple):
    text: str
    customer: str
    # The right intent, where it is known.
    intent: str | None = None


class Point(Struct, kw_only=True):
    """Shares are of the test messages. `right_share` is of those whose intent is known."""

    traffic: int
    labels: int
    replaced: bool
    unknown_share: float
    premium_share: float
    right_share: float | None
    cpu_milliseconds: float
    # Why the lesson replaced the classifier, or did not.
    reasons: str


def first_day(policy: Policy, examples_an_intent: int) -> tuple[Policy, list[Sample]]:
    """The policy with only so many examples an intent, and the rest of them as its traffic."""
    intents, traffic = {}, list[Sample]()
    for name, intent in policy.pack.intents.items():
        languages = intent.examples.root
        each = max(1, examples_an_intent // len(languages))
        kept = Examples({language: texts[:each] for language, texts in languages.items()})
        intents[name] = intent.model_copy(update={"examples": kept})
        traffic += [Sample(text, text, name) for its in languages.values() for text in its[each:]]
    return replace(policy, pack=Pack(policy.pack.general, intents), classifier_file=None), traffic


def read_samples(path: Path) -> list[Sample]:
    """Rows with `text`, and perhaps `customer_id` and `intent`."""
    return [
        Sample(
            text_in(path, row, "text"),
            str(row.fields.get("customer_id") or f"row {number}"),
            text_in(path, row, "intent") if "intent" in row.fields else None,
        )
        for number, row in enumerate(read_rows(path, ["text"]))
    ]


async def learning_curve(
    settings: Settings,
    policy: Policy,
    test: Sequence[Sample],
    traffic: Sequence[Sample],
    lessons: int,
) -> AsyncIterator[Point]:
    """A point for the pack alone, and one after each equal part of the traffic. Where the traffic's
    intents are known, a simulated teacher gives them with mistakes. Nothing is kept."""
    settings, encoder = settings.model_copy(update={"budget": _AMPLE}), configured_encoder(settings)
    rows = [
        (
            traffic_row(mask_secrets(each.text), (), writer_of("", each.customer), policy),
            each.intent,
        )
        for each in traffic
    ]
    truth = {normalise(text)[:CHARACTERS_A_MESSAGE]: name for text, name in policy.pack.examples()}
    known = {as_read(row.text)[:CHARACTERS_A_MESSAGE]: name for row, name in rows if row and name}
    teacher = partial(_simulated_teacher, truth | known, list(policy.pack.intents))
    teaching = Teaching(teacher, len(traffic), MOST_A_CALL, settings.sandbox) if known else None
    with TemporaryDirectory() as folder:
        policy = replace(
            policy, classifier_file=None, learned_folder=Path(folder), has_learned_classifier=False
        )
        # What the process loads or remembers on first use would count against the first point.
        await _measured(settings, policy, test)
        labels, replaced, reasons, now = 0, False, "", int(time.time() * 1000)
        for step in range(lessons + 1):
            so_far = len(traffic) * step // lessons
            if step:
                lesson = Lesson(
                    settings=settings, policy=policy, encoder=encoder, now=now, teaching=teaching
                )
                learnt = await lesson.learn((row, now, None) for row, _ in rows[:so_far] if row)
                labels, replaced = learnt.model_labels, bool(learnt.replaced)
                reasons = " ".join(learnt.comparison.reasons if learnt.comparison else ())
                policy = replace(policy, has_learned_classifier=True) if replaced else policy
            replies, seconds = await _measured(settings, policy, test)
            right = [
                (reply.intent or OUT_OF_SCOPE) == sample.intent
                for sample, reply in zip(test, replies, strict=True)
                if sample.intent
            ]
            yield Point(
                traffic=so_far,
                labels=labels,
                replaced=replaced,
                unknown_share=sum(r.tier == "large" and not r.intent for r in replies) / len(test),
                premium_share=sum(reply.source == "large" for reply in replies) / len(test),
                right_share=sum(right) / len(right) if right else None,
                cpu_milliseconds=1000 * seconds / len(test),
                reasons=reasons,
            )


async def _simulated_teacher(
    truth: Mapping[str, str], intents: Sequence[str], prompt: str, material: str
) -> str | None:
    """It knows intents, and nothing of which wordings one answer would serve."""
    if not prompt.startswith(INSTRUCTIONS):
        return None
    labels = {}
    for key, text in json.decode(material).items():
        dice, right = random.Random(text), truth.get(text)
        if right:
            is_right = dice.random() < TEACHER_ACCURACY
            labels[key] = right if is_right else dice.choice([n for n in intents if n != right])
    return json.encode(labels).decode()


async def _measured(
    settings: Settings, policy: Policy, test: Sequence[Sample]
) -> tuple[list[Reply], float]:
    """Each message's reply, and the seconds of CPU that a new engine took for them all."""
    # An encoder of its own, since one remembers its vectors and would make the transformer free.
    encoder = configured_encoder(settings)
    catalogue, events = Catalogue({}, policy), list[Event]()
    finder = RouteFinder(settings, encoder, catalogue)

    def engine(sink: Sink) -> Engine:
        ports = Ports(
            clock=time.time,
            sink=sink,
            ledger=LocalLedger(settings.budget, time.time),
            find_routes=finder,
            index=SemanticIndex(encoder, settings.cache.answers),
            callees=Callees(chat=lambda *_: _answer, call_tool=_result, record_call=_recorded),
        )
        return Engine(settings, catalogue, ports)

    pipeline, began = LocalPipeline(engine, events.append), time.process_time()
    for number, sample in enumerate(test):
        request = Request(sample.text, str(number), DEFAULT_TENANT, f"c{number}", f"v{number}")
        pipeline.submit([Arrival(request, 0, number, int(time.time() * 1000), ReturnAddress())])
        if (number + 1) % MESSAGES_A_BATCH == 0:
            await pipeline.drain()
    await pipeline.drain()
    seconds = time.process_time() - began
    replies = (each for each in events if isinstance(each, Reply))
    return sorted(replies, key=lambda reply: int(reply.id)), seconds


async def _answer(turns: list[Json], tools: list[Json], seconds: float) -> Completion:
    return Completion(text="A simulated answer.", finish="stop", probability=1, usage=Usage(0, 0))


async def _result(call: ToolCall, seconds: float) -> ToolResult:
    return ToolResult("ok", "{}")


async def _recorded(*_: object) -> bool:
    return True
