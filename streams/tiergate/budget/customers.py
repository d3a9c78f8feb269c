"""What one customer, or one conversation of a guest, may take and earn.

Each worker counts in its own memory. Jobs are keyed by customer, so one worker sees all of a
customer's model calls, however many conversations they are in.
"""

from typing import Literal

from cachebox import LRUCache

from tiergate.core.message import Message
from tiergate.settings.spending import Allowance, CustomerLimits

CUSTOMER_LIMIT = "customer_limit"
# For each use. The customers who are forgotten first are those who have been quiet for longest.
MOST_REMEMBERED = 50_000

Use = Literal["credit", "call", "premium", "sensitive_ticket", "fault_ticket", "held_ticket"]


class Customers:
    def __init__(self, limits: CustomerLimits) -> None:
        self.set_limits(limits)
        # For each customer: how much of the burst is taken, and as of when.
        self._taken: dict[Use, LRUCache[int, tuple[float, int]]] = {
            use: LRUCache(MOST_REMEMBERED) for use in self._allowances
        }

    def set_limits(self, limits: CustomerLimits) -> None:
        # Sensitive messages have tickets of their own, so that no run of faults uses them up.
        self._allowances: dict[Use, Allowance] = {
            "credit": limits.messages,
            "held_ticket": limits.messages,
            "call": limits.model_calls,
            "premium": limits.premium_calls,
            "sensitive_ticket": limits.tickets,
            "fault_ticket": limits.tickets,
        }

    def take(self, use: Use, message: Message) -> bool:
        """Takes one, if the customer has one left. Time is the broker's, so that a backlog, which
        is read all at once, counts at the pace at which it was written."""
        customer, conversation = message.customer_id, message.conversation_id
        if customer is None and conversation is None:
            return True
        key = hash((message.tenant, customer, conversation if customer is None else None))
        allowance, now, known = self._allowances[use], message.received_at, self._taken[use]
        taken, since = known.get(key) or (0.0, now)
        if now > since:
            taken, since = max(0.0, taken - (now - since) * allowance.hourly / 3_600_000), now
        if taken + 1 > allowance.burst:
            return False
        known[key] = taken + 1, since
        return True
