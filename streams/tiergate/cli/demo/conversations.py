"""One customer's chats, each reply shown with the path that the audit log gives for it.

No request brings a history: the follow-up and the yes are understood from the worker's memory.
"""

from rich.console import Console
from rich.text import Text

from tiergate.analytics.audit import AuditLog
from tiergate.cli.chat.path import steps_of
from tiergate.client.switchboard import Switchboard
from tiergate.core.events import Outcome, Request
from tiergate.settings import Kafka

# The second chat opens with the first one's question in other words, for the semantic cache.
CHATS = {
    "first": ["我的包裹到哪了", "亲，运费多少？"],
    "second": [
        "我的包裹到哪里了？",
        "I want to cancel an order",
        "20270102002",
        "yes",
        "I've worn the item in order 20270102003 once, can I still return it?",
        "运费多少？再乱扣钱我就投诉",
        "hello?",
    ],
}
PATIENCE_SECONDS = 60


async def show_conversations(chat: Switchboard, kafka: Kafka, console: Console) -> int:
    """Send and show each sample message, and return how many were sent."""
    for name, messages in CHATS.items():
        console.rule(f"One customer's {name} chat")
        for number, text in enumerate(messages):
            request = Request(text, id=f"{name}-{number}", customer_id="c1", conversation_id=name)
            reply = await chat.ask(request, PATIENCE_SECONDS)
            outcome = await _outcome_of(reply.id, kafka)
            console.print(Text(f"› {text}", "bold"))
            console.print(Text(reply.text))
            console.print(Text(f"{_path(outcome)}\n", "dim"))
    return sum(map(len, CHATS.values()))


async def _outcome_of(id: str, kafka: Kafka) -> Outcome:
    while True:
        for record in await AuditLog(kafka).about(id):
            if isinstance(record, Outcome):
                return record


def _path(outcome: Outcome) -> str:
    notes = [outcome.intent, outcome.reason, outcome.cause]
    took = outcome.at - outcome.received_at
    about = ", ".join(filter(None, notes))
    return f"  {steps_of(outcome)}\n  answered by {outcome.source} in {took} ms ({about})"
