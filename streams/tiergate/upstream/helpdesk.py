"""One try at posting a ticket to a helpdesk, as a Standard Webhook."""

from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import json, structs
from standardwebhooks import Webhook

from tiergate.core.digest import digest
from tiergate.core.errors import TiergateError
from tiergate.core.events import Ticket
from tiergate.settings import ENV_PREFIX, Settings, as_in_a_variable
from tiergate.upstream.faults import NoResponse, fault_of
from tiergate.upstream.http import Endpoint

MOST_ANSWER_BYTES = 4 << 20
# These speak of the ticket. Any other status may as well come from an outage or a wrong setting.
_REFUSALS = {400, 409, 413, 415, 422}


class Failure(NamedTuple):
    status: str
    code: int | None = None
    retry_after: float | None = None

    def __str__(self) -> str:
        return f"HTTP {self.code}" if self.code else self.status


def webhook_id(ticket: Ticket) -> str:
    """It leaves out the attempt, so a ticket that a crash made twice has one id."""
    return f"msg_{digest(ticket.tenant, ticket.conversation_id, ticket.id).hex()}"


def webhook_body(ticket: Ticket) -> bytes:
    data = structs.asdict(ticket)
    del data["attempt"], data["history"], data["received_at"]
    roles = {"user": "customer"}
    data["transcript"] = [
        *({"role": roles.get(turn.role, turn.role), "text": turn.text} for turn in ticket.history),
        {"role": "customer", "text": ticket.text},
    ]
    kind = "ticket.message" if ticket.cause == "held" else "ticket.opened"
    written_at = datetime.fromtimestamp(ticket.received_at / 1000, UTC)
    return json.encode({"type": kind, "timestamp": written_at, "data": data})


class HelpdeskEndpoint:
    """The helpdesk of the tenant `owner`, or the top-level one if that is None."""

    def __init__(self, settings: Settings, owner: str | None) -> None:
        self.owner, self.settings = owner, settings.helpdesks()[owner]
        self._tenants = settings.tenants
        name = f"tenants.{owner}.helpdesk" if owner else "helpdesk"
        if not self.settings.secret:
            variable = ENV_PREFIX + "__".join(map(as_in_a_variable, name.split("."))).upper()
            raise TiergateError(f"{name} has no secret to sign with; set {variable}__SECRET")
        self._signers = list(map(Webhook, self.settings.secret.get_secret_value().split(",")))
        self._endpoint = Endpoint(name, str(self.settings.url), self.settings, MOST_ANSWER_BYTES)

    def takes(self, ticket: Ticket) -> bool:
        if self.owner:
            return ticket.tenant == self.owner
        tenant = self._tenants.get(ticket.tenant)
        return not tenant.helpdesk if tenant else not self._tenants

    def cannot_place(self, ticket: Ticket) -> bool:
        """A tenant that this worker's settings lack may have a helpdesk of its own, so the
        top-level one must not get its tickets."""
        return not self.owner and bool(self._tenants) and ticket.tenant not in self._tenants

    async def post(self, ticket: Ticket) -> Failure | None:
        name, body, now = webhook_id(ticket), webhook_body(ticket), datetime.now(UTC)
        headers = {
            "webhook-id": name,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(each.sign(name, now, body) for each in self._signers),
        }
        try:
            response = await self._endpoint.post(body, self.settings.seconds, headers=headers)
        except NoResponse as silence:
            self._endpoint.report_once(f"did not take a ticket: {silence.status}")
            return Failure(silence.status)
        if 200 <= (code := response.code) < 300:
            return None
        self._endpoint.report_once(f"did not take a ticket: HTTP {code}")
        status = fault_of(code)
        if status == "bad_request":
            status = "refused" if code in _REFUSALS else "misconfigured"
        return Failure(status, code, response.retry_after)
