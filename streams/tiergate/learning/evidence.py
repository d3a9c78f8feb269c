"""What there is to learn from: the messages that customers wrote, and labels for some of them."""

from typing import Literal, NamedTuple


class TrafficRow(NamedTuple):
    # The customer's own words, normalised, as the classifier reads them.
    text: str
    # A digest of the customer, else of the conversation, else of the request.
    writer: str
    # True if the message answers a question of ours, and so may look like any intent.
    is_reply: bool = False


class Label(NamedTuple):
    text: str
    # An intent of the pack, or "oos" where none fits.
    intent: str
    # Who gave the label. A person's correction outranks a model's label.
    by: Literal["model", "person"]
    # The writer of the message, as in `TrafficRow`.
    writer: str
