"""The topology. Each stage answers what it can at once, and passes the rest on.

    requests ─▶ normalise ─▶ turns ─▶ converse ─▶ replies
                               ▲         │ to-embed
                               ├─────── embed
                               │         │ to-lookup
                       answers ├─────── lookup
                               │         │ to-dispatch
                               └─────── dispatch

    every stage ─▶ audit ─▶ tally ─▶ three windowed tables
    every stage ─▶ human ─▶ helpdesk ─▶ a webhook

Each agent has a Faust app and a consumer group of its own, so it lags and rebalances alone.
"""

from collections.abc import Collection
from pathlib import Path

from tiergate.agents.converse import converse_agent
from tiergate.agents.dispatch import dispatch_agent
from tiergate.agents.embed import embed_agent
from tiergate.agents.lookup import lookup_agent
from tiergate.agents.normalise import normalise_agent
from tiergate.agents.tally import tally_agent
from tiergate.engine.stages import Engine
from tiergate.kafka.app import StageApp
from tiergate.kafka.beat import Pace
from tiergate.kafka.conversations import ConversationTable
from tiergate.kafka.intake import Intake
from tiergate.kafka.outbox import Outbox
from tiergate.kafka.topics import Topics
from tiergate.settings import Settings

# The first two agents answer in milliseconds. Each of tally's batches writes to the changelogs, and
# recovery reads all of that back.
QUICK_PACE = Pace(0.007, 0.02)
PACES = {"normalise": QUICK_PACE, "converse": QUICK_PACE, "tally": Pace(0.2, 0.5)}
USUAL_PACE = Pace(0.04, 0.08)
# A person takes far longer to read a ticket, and a worker may have many of these agents.
HELPDESK_PACE = Pace(0.25, 0.5)


def stage_apps(
    stages: Collection[str],
    settings: Settings,
    engine: Engine,
    outbox: Outbox,
    conversations: ConversationTable | None,
    scratch: Path,
) -> dict[str, StageApp]:
    kafka, topics = settings.kafka, Topics(settings.kafka.prefix)
    apps = {
        stage: StageApp(stage, kafka, PACES.get(stage, USUAL_PACE), scratch, outbox.room)
        for stage in stages
    }
    if app := apps.get("normalise"):
        normalise_agent(app, topics, Intake(kafka, outbox, engine.serves), engine)
    if conversations:
        converse_agent(apps["converse"], topics, conversations, engine)
    if app := apps.get("embed"):
        embed_agent(app, topics, engine)
    if app := apps.get("lookup"):
        lookup_agent(app, topics, engine)
    if app := apps.get("dispatch"):
        dispatch_agent(app, topics, engine)
    if app := apps.get("tally"):
        tally_agent(app, topics, outbox, settings.audit.window_seconds)
    return apps
