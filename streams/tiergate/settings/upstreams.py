"""The [models] tables, and how any upstream is reached."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    AfterValidator,
    AnyUrl,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)

from tiergate.core.events import FIRST_PROVIDER, Size
from tiergate.settings.kinds import Address, HeaderName
from tiergate.settings.toml_files import Section

USUAL_IN_FLIGHT = 256
LARGE_IN_FLIGHT = 128
# A chat template's own tokens, and a provider's preamble for tools.
TEMPLATE_TOKENS = 500
CREDENTIALS = {"api_key", "api_key_header", "headers", "cert_file", "key_file"}
# Each would let a call cost more than was reserved, or differ from its audit record.
_OUR_FIELDS = {"model", "messages", "tools", "stream", "n", "best_of"}
_OUR_FIELDS |= {"max_tokens", "max_completion_tokens", "n_predict"}
# The same for the Responses API. These could also store the chat at the provider, or shorten it.
_RESERVED_RESPONSES_FIELDS = {"input", "instructions", "max_output_tokens", "truncation"}
_RESERVED_RESPONSES_FIELDS |= {"store", "background", "conversation", "previous_response_id"}
# An `extra_body` with one of these was written for Chat Completions.
_CHAT_ONLY_FIELDS = {"reasoning_effort", "verbosity", "response_format", "seed", "stop", "store"}
# From this GPT version on, OpenAI's Chat Completions rejects tools at the default reasoning effort.
_FIRST_RESPONSES_GPT_VERSION = 5, 6
# What OpenAI and Anthropic charge for a cache write of the default lifetime, per input price.
CACHE_WRITE_PRICE_FACTOR = 1.25
_DEFAULT_CACHE_TTLS = None, "5m", "30m"


def _fits_a_header(key: SecretStr) -> SecretStr:
    text = key.get_secret_value().strip()
    if not (text.isascii() and text.isprintable()):
        raise ValueError("a key or a header is one line of ASCII")
    return key


Key = Annotated[SecretStr, AfterValidator(_fits_a_header)]


def _is_a_proxy(address: SecretStr) -> SecretStr:
    url = AnyUrl(address.get_secret_value())
    if url.scheme not in ("http", "https", "socks5", "socks5h") or not url.host:
        raise ValueError("a proxy's address begins with http://, https://, socks5:// or socks5h://")
    return address


class Access(Section):
    """How a model or a tool is reached, and how it knows who calls."""

    api_key: Key | None = Field(None, description="From the environment only.")
    api_key_header: HeaderName | None = Field(
        None, description="The header that holds the bare key. Else it is a bearer token."
    )
    headers: dict[HeaderName, Key] = Field(
        {}, description="Sent with every call. Secret ones come from the environment only."
    )
    proxy: Annotated[SecretStr, AfterValidator(_is_a_proxy)] | None = Field(
        None, description="Its address. Else HTTPS_PROXY and the other usual variables decide."
    )
    ca_file: Path | None = Field(None, description="Authorities to trust beside the system's.")
    cert_file: Path | None = Field(None, description="This client's certificate.")
    key_file: Path | None = Field(None, description="Its key, unless that file holds it.")

    @model_validator(mode="after")
    def _key_has_a_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self

    def all_headers(self) -> dict[str, str]:
        """With the key among them, and names in lower case."""
        headers = {name: value.get_secret_value().strip() for name, value in self.headers.items()}
        if self.api_key:
            key, name = self.api_key.get_secret_value().strip(), self.api_key_header
            headers |= {name: key} if name else {"authorization": f"Bearer {key}"}
        return headers

    def relative_to(self, folder: Path) -> Self:
        named = {name: getattr(self, name) for name in ("ca_file", "cert_file", "key_file")}
        return self.model_copy(update={name: folder / file for name, file in named.items() if file})


class Price(Section):
    """Of a million tokens, in the one currency that the ceilings use."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None

    def get_cache_read_price(self) -> float:
        return self.input if self.cached_input is None else self.cached_input

    def get_cache_write_price(self) -> float:
        default = CACHE_WRITE_PRICE_FACTOR * self.input
        return default if self.cache_write is None else self.cache_write


def _fits_a_variable(name: str) -> str:
    """The name is part of the variable that holds the provider's key, which is read in any case."""
    if not re.fullmatch(r"[a-z0-9]+(_[a-z0-9]+)*", name) or len(name) > 64:
        raise ValueError("a provider's name is lower-case letters and digits, joined by single _")
    return name


ProviderName = Annotated[str, AfterValidator(_fits_a_variable)]


class Provider(Access):
    """One model at one address. It takes nothing from any other provider's table."""

    name: ProviderName = Field(FIRST_PROVIDER, description="The provider's, for the audit log.")
    base_url: Address | None = Field(
        None, description="What comes before /chat/completions or /responses."
    )
    api: Literal["chat_completions", "responses"] | None = Field(
        None, description="By default the first, except for GPT-5.6 and later at api.openai.com."
    )
    model: str = Field(description="Its name at the provider.")
    max_tokens: PositiveInt = Field(500, description="The cap on an answer.")
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = Field(
        "max_tokens", description="What the provider's Chat Completions calls it."
    )
    context_tokens: PositiveInt | None = Field(
        None, description="The server's context window. A prompt that may exceed it is not sent."
    )
    extra_body: dict[str, Any] = Field({}, description="Added to every request's body.")
    hide_contacts: bool = Field(
        True, description="Send phone numbers and e-mail addresses only as placeholders."
    )
    max_in_flight: PositiveInt = Field(USUAL_IN_FLIGHT, description="Calls from one worker.")
    price: Price | None = Field(
        None,
        description="For a million tokens: `input`, `output`, and optionally `cached_input` and "
        "`cache_write`, which default to 1 and 1.25 times `input`.",
    )
    priority: PositiveInt = 2
    weight: PositiveFloat = Field(1, description="Its share of the calls, among equal priorities.")

    @model_validator(mode="after")
    def _keeps_the_bound(self) -> Self:
        reserved = _OUR_FIELDS | (_RESERVED_RESPONSES_FIELDS if self.uses_responses_api else set())
        if taken := sorted(reserved & self.extra_body.keys()):
            raise ValueError(f"extra_body may not set {taken[0]}")
        return self

    @model_validator(mode="after")
    def _validate_cache_write_price(self) -> Self:
        if self.price and self.price.cache_write is None:
            for name in ("prompt_cache_options", "cache_control"):
                options = self.extra_body.get(name)
                if isinstance(options, dict) and options.get("ttl") not in _DEFAULT_CACHE_TTLS:
                    raise ValueError(
                        f"extra_body.{name}.ttl raises the price of cache writes; "
                        "set price.cache_write"
                    )
        return self

    @model_validator(mode="after")
    def _validate_context_tokens(self) -> Self:
        if self.context_tokens and self.context_tokens <= self.max_tokens + TEMPLATE_TOKENS:
            raise ValueError(
                f"context_tokens must exceed max_tokens ({self.max_tokens}) "
                f"plus {TEMPLATE_TOKENS} for the chat template"
            )
        return self

    @property
    def uses_responses_api(self) -> bool:
        if self.api:
            return self.api == "responses"
        host = self.base_url.host if self.base_url else None
        version = re.match(r"gpt-(\d+)(?:\.(\d+))?", self.model)
        if not version or not f".{host}".endswith(".api.openai.com"):
            return False
        is_recent = (int(version[1]), int(version[2] or 0)) >= _FIRST_RESPONSES_GPT_VERSION
        return is_recent and _CHAT_ONLY_FIELDS.isdisjoint(self.extra_body)

    def moved_to(self, base_url: str) -> Self:
        """A copy for another address, without the credentials and `api` meant for this one.

        Raises ValidationError if `base_url` is no address.
        """
        kept = self.model_dump(exclude=CREDENTIALS | {"providers", "api"})
        return self.model_validate(kept | {"base_url": base_url, "hide_contacts": True})

    def is_among(self, other: Model | None) -> bool:
        """Whether one of `other`'s providers is this very model, at this address."""
        return any(
            (self.model, str(self.base_url).rstrip("/")) == (it.model, str(it.base_url).rstrip("/"))
            for it in (other.every_provider if other else ())
        )


class Model(Provider):
    """A size of model: its first provider, and any further ones by name."""

    priority: PositiveInt = Field(1, description="The lowest that is healthy and not full is used.")
    providers: dict[ProviderName, Provider] = Field(
        {}, description="Further providers by name, each as `models.small`, with priority 2."
    )

    @field_validator("providers")
    @classmethod
    def _named_by_their_tables(cls, providers: dict[str, Provider]) -> dict[str, Provider]:
        for name, provider in providers.items():
            if "name" in provider.model_fields_set and provider.name != name:
                raise ValueError(f"{name} is named by its table; remove its `name`")
        return {name: it.model_copy(update={"name": name}) for name, it in providers.items()}

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if self.name in self.providers:
            raise ValueError(f"two providers are named {self.name}")
        return self

    @property
    def every_provider(self) -> list[Provider]:
        return [self, *self.providers.values()]


class LargeProvider(Provider):
    max_in_flight: PositiveInt = LARGE_IN_FLIGHT


class LargeModel(Model):
    max_in_flight: PositiveInt = LARGE_IN_FLIGHT
    providers: dict[ProviderName, LargeProvider] = {}  # type: ignore[assignment]


class Models(Section):
    small: Model | None = None
    large: LargeModel | None = Field(
        None, description="As `models.small`, with 128 calls in flight. It may be left out."
    )
    judge: Model | None = Field(
        None, description="As `models.small`. Without it, the large model judges."
    )

    @model_validator(mode="after")
    def _large_is_never_unmetered(self) -> Self:
        for size, provider in self.every_provider():
            if size == "judge" and provider.is_among(self.large):
                raise ValueError("judge is the large model; remove it, and its calls get grants")
            # An outage of the small model would else send all its traffic there, with no grants.
            if size == "small" and provider is not self.small and provider.is_among(self.large):
                raise ValueError(f"small.providers.{provider.name} is the large model; remove it")
        return self

    def every_provider(self) -> list[tuple[Size, Provider]]:
        sizes = cast(list[tuple[Size, Model | None]], list(self))
        return [(size, it) for size, model in sizes if model for it in model.every_provider]

    def with_providers(self, change: Callable[[Size, Provider], Provider]) -> Self:
        """A copy in which each provider is what `change` returns: a `model_copy` of it."""

        def changed(size: Size, model: Model) -> Provider:
            further = {name: change(size, it) for name, it in model.providers.items()}
            return change(size, model).model_copy(update={"providers": further})

        return self.model_copy(update={s: changed(cast(Size, s), it) for s, it in self if it})


def table_of(size: Size, provider: Provider) -> str:
    """Where the settings describe this provider."""
    return f"models.{size}" + ("" if isinstance(provider, Model) else f".providers.{provider.name}")
