"""The model-written messages that each release was sent when its samples were recorded."""

from tests.upgrade.deployment import OWN_REPLIES, PREFIX

SHARED_QUESTION = "what is your return policy"
EARLIER_TURN = "I ordered a teal kettle last week"
WAITING_IN = ("to-dispatch", "to-lookup", "to-embed", "requests")
# The classifier file has these as `warranty`. Nothing in the pack is like them.
TAUGHT_BY_THE_FILE_ALONE = [
    f"{opening} the {animal} club"
    for opening in ("tell me about", "what is", "explain")
    for animal in ("golden panda", "panda")
]


def waiting_in(topic, prefix=PREFIX):
    """The requests that were left in a topic, by kind. Each has a customer of its own."""
    history = [{"role": "user", "text": EARLIER_TURN}, {"role": "assistant", "text": "Thanks."}]
    kinds = {
        "json": {"text": "我的包裹到哪了"},
        "avro": {"text": "where is my order"},
        "reply_to": {"text": "where is my order", "reply_to": f"{prefix}.{OWN_REPLIES}"},
        "history": {"text": "where is my order", "history": history},
        "large": {"text": "best laptop for a student under {price}"},
        "write": {"text": "cancel order {order}"},
    }
    requests = {}
    for number, (kind, fields) in enumerate(kinds.items(), 10 * WAITING_IN.index(topic) + 10):
        # Customer c10's second order has not shipped, and so on. No two prices share an answer.
        text = fields["text"].format(order=f"2027{10_199 + number:06d}2", price=100 * number)
        id = f"{topic}-{kind}"
        whose = {"id": id, "customer_id": f"c{number}", "conversation_id": id}
        requests[kind] = fields | whose | {"text": text}
    return requests
