"""Real chats, replayed turn by turn: `python -m tests.bench.chats FOLDER`.

FOLDER holds labelled.jsonl and unlabelled.jsonl, one conversation a line. The first is
model-labelled. The pack is the sample's, the budget is the default, and the models are simulated
and healthy.
"""

import json
import math
import shutil
import time
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from threadpoolctl import threadpool_limits

from tests.engine.rig import Rig, catalogue, sample_settings
from tests.harness import Pipeline, scratch_broker
from tiergate.core.events import Reply, Request, Turn
from tiergate.routing.configured import configured_encoder
from tiergate.routing.finder import RouteFinder

COURTESIES = {"greeting", "thanks"}
# Small enough that no turn waits long in a queue, where it would do without the transformer.
TURNS_IN_FLIGHT = 20


def turns_of(file):
    """Each customer's turn, with its conversation's number and the fields of its request.

    A turn has a conversation of its own, or one handoff would silence all the turns after it.
    """
    for number, line in enumerate(file.read_text("utf-8").splitlines()):
        turns = json.loads(line)["turns"]
        for at, turn in enumerate(turns):
            if turn["role"] == "user":
                history = [Turn(each["role"], each["text"]) for each in turns[:at]]
                ids = {"customer_id": f"c{number}", "conversation_id": f"v{number}-{at}"}
                yield turn | {"number": number, "fields": ids | {"history": history}}


def requests_of(turns, tenant):
    return [
        Request(turn["text"], id=f"{tenant}-{at}", tenant=tenant, **turn["fields"])
        for at, turn in enumerate(turns)
    ]


def replies_to(turns, pipeline):
    replies = []
    for first in range(0, len(turns), TURNS_IN_FLIGHT):
        batch = turns[first : first + TURNS_IN_FLIGHT]
        ids = [pipeline.send(t["text"], **msgspec.to_builtins(t["fields"])) for t in batch]
        replies += pipeline.replies(ids)
    return msgspec.convert(replies, list[Reply])


def through_a_worker(turns, learn_from=()):
    with scratch_broker() as broker, Pipeline(broker.address, broker.folder) as pipeline:
        if learn_from:
            # A pipeline of its own, so that its conversations, caches and grants do not carry over.
            (folder := broker.folder / "earlier").mkdir()
            with Pipeline(broker.address, folder) as earlier:
                earlier.start_worker()
                replies_to(learn_from, earlier)
                done = earlier.command("learn", "--calls", "0")
                assert "Replaced the classifier" in done.stdout, done.stdout + done.stderr
                shutil.copytree(earlier.folder / "learned", pipeline.folder / "learned")
        pipeline.start_worker()
        return replies_to(turns, pipeline)


def through_the_engine(turns):
    settings = sample_settings()
    rig = Rig(find_routes=RouteFinder(settings, configured_encoder(settings), catalogue()))
    asked = [
        rig.start(text=turn["text"], after=at, **turn["fields"]) for at, turn in enumerate(turns)
    ]
    began = time.process_time()
    with threadpool_limits(1):
        rig.run()
    print(f"{(time.process_time() - began) / len(turns) * 1000:.2f} ms of CPU a turn")
    return [each.reply for each in asked]


def template_of(reply):
    """A degraded reply may hold a template too, and is counted as degraded."""
    return reply.intent if reply.source == reply.tier == "faq" and not reply.degraded else None


def share(pairs, counts, among=lambda turn, reply: True):
    chosen = [pair for pair in pairs if among(*pair)]
    count = sum(bool(counts(*pair)) for pair in chosen)
    return f"{count / len(chosen) if chosen else math.nan:.1%} ({count}/{len(chosen)})"


def fits(turn, reply):
    return template_of(reply) in turn["faq"]


def misfits(turn, reply):
    return template_of(reply) not in {None, *COURTESIES, *turn["faq"]}


# What each row counts, and among which turns.
WITHOUT_LABELS = {
    "Routed to the large tier": [lambda _, reply: reply.tier == "large"],
    "Degraded": [lambda _, reply: reply.degraded],
    "Handed to a person": [lambda _, reply: reply.source == "human"],
}
WITH_LABELS = {
    "A template, other than a courtesy, that does not answer": [misfits],
    "Greeting and thanks templates that are right": [
        fits,
        lambda _, reply: template_of(reply) in COURTESIES,
    ],
    "Turns with a fitting template that get it": [fits, lambda turn, _: turn["faq"]],
    **WITHOUT_LABELS,
    "Must reach a person, and do": [
        lambda _, reply: reply.source == "human",
        lambda turn, _: turn["person"] == "must",
    ],
    "Needless handoffs": [lambda turn, reply: reply.source == "human" and turn["person"] == "no"],
}


def main(
    folder: Path,
    quick: Annotated[bool, typer.Option(help="The engine alone, with no broker.")] = False,
    unlabelled: Annotated[bool, typer.Option(help="Replay the unlabelled chats instead.")] = False,
    learn: Annotated[bool, typer.Option(help="First learn from the unlabelled chats.")] = False,
):
    if learn and (quick or unlabelled):
        raise typer.BadParameter("--learn needs a worker, and is scored on the labelled chats")
    turns = list(turns_of(folder / ("unlabelled.jsonl" if unlabelled else "labelled.jsonl")))
    earlier = list(turns_of(folder / "unlabelled.jsonl")) if learn else ()
    replies = through_the_engine(turns) if quick else through_a_worker(turns, earlier)
    pairs = list(zip(turns, replies, strict=True))
    halves = [[pair for pair in pairs if pair[0]["number"] % 2 == odd] for odd in (0, 1)]
    print("| | All | Even conversations | Odd conversations |\n|---|---|---|---|")
    for name, row in (WITHOUT_LABELS if unlabelled else WITH_LABELS).items():
        print(f"| {name} | {' | '.join(share(each, *row) for each in (pairs, *halves))} |")


if __name__ == "__main__":
    typer.run(main)
