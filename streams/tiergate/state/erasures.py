"""Who has been erased, and when. All that they wrote up to then is refused wherever it turns up.

Customers and conversations are named by unkeyed digests, which the erasures topic stores encrypted.
"""

from collections.abc import Callable, Collection, Mapping

from tiergate.core.digest import digest
from tiergate.core.events import Ticket
from tiergate.core.message import Message
from tiergate.state.moves import Finished


def customer_name(tenant: str, customer_id: str) -> bytes:
    return digest(tenant, "customer", customer_id)


def guest_name(tenant: str, conversation_id: str) -> bytes:
    """Names what a conversation holds that bears no customer's id. It is also its thread."""
    return digest(tenant, "conversation", conversation_id)


class Erasures:
    """Times are the broker's, in milliseconds, like a request's `received_at`."""

    def __init__(self) -> None:
        self._times: dict[bytes, int] = {}
        self._latest = -1
        # Each is called with the names of new erasures, and drops what it holds of them.
        self.listeners: list[Callable[[Collection[bytes]], object]] = []

    def __contains__(self, name: bytes) -> bool:
        return name in self._times

    def apply(self, times: Mapping[bytes, int]) -> None:
        if new := {name: at for name, at in times.items() if at > self._times.get(name, -1)}:
            self._times |= new
            self._latest = max(self._latest, *new.values())
            for listener in self.listeners:
                listener(new.keys())

    def covers(self, name: bytes, written_at: int) -> bool:
        return written_at <= self._times.get(name, -1)

    def time_of(self, tenant: str, customer_id: str) -> int:
        """When the customer was last erased, or 0."""
        return self._times.get(customer_name(tenant, customer_id), 0) if self._times else 0

    def covers_request(
        self, tenant: str, customer_id: str | None, conversation_id: str | None, received_at: int
    ) -> bool:
        if received_at > self._latest:
            return False
        if customer_id:
            return self.covers(customer_name(tenant, customer_id), received_at)
        return self.covers(guest_name(tenant, conversation_id or ""), received_at)

    def covers_message(self, message: Message) -> bool:
        if message.received_at > self._latest:
            return False
        ids = message.tenant, message.customer, message.conversation_id
        return self.covers_request(*ids, message.received_at)

    def covers_ticket(self, ticket: Ticket) -> bool:
        ids = ticket.tenant, ticket.customer_id, ticket.conversation_id
        return self.covers_request(*ids, ticket.received_at)

    def covers_turn(self, finished: Finished) -> bool:
        if finished.received_at > self._latest:
            return False
        customer_id = finished.customer_id or (finished.notes and finished.notes.signed_in) or None
        ids = finished.reply.tenant, customer_id, finished.reply.conversation_id
        return self.covers_request(*ids, finished.received_at)
