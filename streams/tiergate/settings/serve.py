"""The [serve] table."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr

from tiergate.settings.toml_files import Section

HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


class Serve(Section):
    host: Annotated[str, Field(min_length=1)] = Field(
        "127.0.0.1", description="The address to listen on."
    )
    port: Annotated[int, Field(ge=1, le=65535)] = Field(8000, description="Or `--port`.")
    metrics_port: Annotated[int, Field(ge=1, le=65535)] | None = Field(
        None, description="Serves /metrics and /readyz, on `metrics.host`. Off without it."
    )
    keys: dict[str, SecretStr] = Field(
        {}, description="By tenant, from the environment only. Join several with commas."
    )
    reply_seconds: PositiveFloat = Field(40, description="How long a call waits for its reply.")
    body_bytes: PositiveInt = Field(
        1 << 20, description="The largest body of a call, not counting a chat's attachments."
    )
    upload_bytes: PositiveInt = Field(
        256 << 20, description="The largest body of a chat call, with its attachments."
    )
    customer_header: HeaderName | None = Field(
        None, description="A header that holds a chat's customer id, such as `X-OpenWebUI-User-Id`."
    )
    conversation_header: HeaderName | None = Field(
        None, description="A header that holds a chat's id, such as `X-OpenWebUI-Chat-Id`."
    )
    requests_per_second: PositiveFloat = Field(
        2_000, description="For each tenant at each door. A second's worth may come at once."
    )
    max_in_flight: PositiveInt = Field(2_000, description="Calls, for each tenant at each door.")
    max_streams: PositiveInt = Field(10_000, description="For each tenant at each door.")
    history_hours: Annotated[float, Field(ge=1)] = Field(
        72, description="How far back a door reads the replies, and so a stream can resume."
    )
