"""The [tools] tables, at the top level and under each tenant."""

from typing import Any, Literal, Self

from pydantic import Field, JsonValue, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from tiergate.settings.kinds import Address, ImportPath, Name
from tiergate.settings.toml_files import Pattern, Section, merged
from tiergate.settings.translations import Translations
from tiergate.settings.upstreams import CREDENTIALS, USUAL_IN_FLIGHT, Access

JsonType = Literal["string", "integer", "number", "boolean", "array", "object"]


class Parameter(Section):
    description: str = Field("", description="For the model.")
    type: JsonType | None = Field("string", description="As in JSON Schema.")
    items: dict[str, JsonValue] | None = Field(
        None, description="The JSON Schema of an array's items. Else they are strings."
    )
    enum: list[JsonValue] | None = Field(None, min_length=1, description="The values allowed.")
    keywords: dict[str, JsonValue] = Field(
        {}, description="Any more of JSON Schema, such as `minimum` or `properties`."
    )
    required: bool = Field(True, description="No call is made without it.")
    pattern: Pattern | None = Field(None, description="Finds the value in the customer's words.")
    ask: Translations | None = Field(
        None, description="The reply when a read lacks this required value. Else the model asks."
    )

    @property
    def json_schema(self) -> dict[str, Any]:
        items = self.items
        if items is None and self.type == "array":
            items = {"type": "string"}
        own = {"type": self.type, "description": self.description, "items": items}
        return {k: v for k, v in (own | {"enum": self.enum}).items() if v} | self.keywords

    @model_validator(mode="after")
    def _is_a_schema(self) -> Self:
        if self.items is not None and self.type != "array":
            raise ValueError('items needs type = "array"')
        if self.items or self.enum or self.keywords:
            # Imported here, since it takes a tenth of a second and plain strings do without it.
            import jsonschema  # type: ignore[import-untyped]

            try:
                jsonschema.Draft202012Validator.check_schema(self.json_schema)
                for value in self.enum or ():
                    jsonschema.validate(value, self.json_schema)
            except (jsonschema.SchemaError, jsonschema.ValidationError) as error:
                raise ValueError(f"not a usable JSON Schema: {error.message}") from None
        return self


class Tool(Access):
    description: str = Field("", description="For the model. Else a function's docstring.")
    kind: Literal["read", "write"]
    url: Address | None = Field(None, description="It is sent a POST.")
    function: ImportPath | None = Field(None, description="`module:name`, in place of a url.")
    personal: bool = Field(True, description="It needs a customer_id, and is cached by customer.")
    signs_in: bool | Name = Field(
        False, description="This read's result is a guest's id, or has it in the field named here."
    )
    confirm: bool = Field(True, description="A write waits for the customer's yes.")
    summary: Translations | None = Field(
        None, description="How a write is put to the customer, with {parameter} for each value."
    )
    ttl_seconds: NonNegativeFloat = Field(
        30, description="How long a read's result is cached and remembered; 0 for never."
    )
    timeout_seconds: PositiveFloat = Field(5, description="For one call.")
    max_in_flight: PositiveInt = Field(USUAL_IN_FLIGHT, description="Calls from one worker.")
    parameters: dict[Name, Parameter] = {}

    @property
    def needs_customer(self) -> bool:
        return self.personal and not self.signs_in

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.url and self.function:
            raise ValueError("give url or function, not both")
        if "description" not in self.model_fields_set and not self.function:
            raise ValueError("a tool needs a description, unless it is a function with a docstring")
        if self.signs_in and self.kind != "read":
            raise ValueError("only a read signs a guest in")
        return self


def overlaid(common: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A tenant's table for a tool, on top of the top-level one. A key that was meant for one
    address is never sent to another."""
    moved = {"url", "function", *CREDENTIALS} if own.keys() & {"url", "function"} else ()
    return dict(merged({name: its for name, its in common.items() if name not in moved}, own))


def own_name(tenant: str, tool: str) -> str:
    """How a tenant's own tool is told from the top-level one, in logs and metrics too."""
    return f"{tenant}/{tool}"
