"""The [helpdesk] table, which each tenant may also have."""

import base64
from contextlib import suppress
from typing import Annotated

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, SecretStr

from tiergate.settings.kinds import Address
from tiergate.settings.upstreams import Access

# The least that Standard Webhooks allows.
SECRET_BYTES = 24


def _are_signing_secrets(written: SecretStr) -> SecretStr:
    each = [part.strip() for part in written.get_secret_value().split(",")]
    with suppress(ValueError):
        keys = [base64.b64decode(part.removeprefix("whsec_"), validate=True) for part in each]
        if min(map(len, keys)) >= SECRET_BYTES:
            return SecretStr(",".join(each))
    raise ValueError(
        f"it is whsec_ and then at least {SECRET_BYTES} bytes in base64; "
        "make one with: echo whsec_$(openssl rand -base64 32)"
    )


class Helpdesk(Access):
    url: Address | None = Field(None, description="Where tickets are posted. Off without it.")
    secret: Annotated[SecretStr, AfterValidator(_are_signing_secrets)] | None = Field(
        None, description="Signs them. From the environment only. Join several with commas."
    )
    seconds: PositiveFloat = Field(15, description="How long one try may take.")
    max_in_flight: PositiveInt = Field(8, description="Calls from one worker.")
    # The tickets topic keeps a ticket for 14 days, and it must be given up before it expires there.
    retry_hours: Annotated[float, Field(gt=0, le=240)] = Field(
        72, description="At this age, a ticket that still fails becomes a dead letter."
    )
