"""Every setting, with its meaning. They come from tiergate.toml, then from TIERGATE_ variables."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from tiergate.core.errors import TiergateError
from tiergate.settings.helpdesk import Helpdesk
from tiergate.settings.kafka import Kafka
from tiergate.settings.kinds import DAY_SECONDS, Name
from tiergate.settings.promotion import Gate
from tiergate.settings.secrets import ENV_PREFIX, refuse_keys
from tiergate.settings.serve import Serve
from tiergate.settings.spending import Budget, Confidence, LadderLimits, TenantBudget
from tiergate.settings.toml_files import Section, describe, merged, read_toml, suggestion
from tiergate.settings.tools import Tool, overlaid, own_name
from tiergate.settings.upstreams import Access, Model, Models, Price, Provider, table_of

__all__ = [
    "DAY_SECONDS",
    "ENV_PREFIX",
    "Access",
    "Budget",
    "Confidence",
    "Helpdesk",
    "Kafka",
    "LadderLimits",
    "Metrics",
    "Model",
    "Price",
    "Provider",
    "Settings",
    "Tenant",
    "Tool",
    "as_in_a_variable",
    "load_settings",
]

SETTINGS_FILE = "tiergate.toml"


class Embedding(Section):
    model: str | None = Field(
        None, description="A Hugging Face name or a folder. Else the multilingual MiniLM."
    )
    onnx_file: Path | None = Field(None, description="Your own graph of that model.")
    providers: list[str] = Field(
        ["CPUExecutionProvider"], description="ONNX Runtime's, such as CUDA."
    )
    threads: PositiveInt = Field(1, description="For ONNX Runtime.")


class Routing(Section):
    misroute_cost: PositiveFloat | None = Field(
        None, description="Of a wrong route, in wasted premium calls. Else 2."
    )


class Cache(Section):
    answers: PositiveInt = Field(100_000, description="Entries in one worker.")
    tool_results: PositiveInt = Field(50_000, description="Entries in one worker.")


class Auditing(Section):
    hash_key: SecretStr | None = Field(
        None, description="Without it, the log names no customer or conversation."
    )
    window_seconds: PositiveInt = Field(60, description="Of the windowed tables.")


class Metrics(Section):
    port: Annotated[int, Field(ge=1, le=65535)] | None = Field(
        None, description="Serves /metrics, /healthz and /readyz. Off without it."
    )
    host: str = Field("127.0.0.1", description="The address to listen on.")


class Tenant(Section):
    pack: Path = Field(description="Once any tenant is named, no other is served.")
    classifier: Path | None = Field(None, description="As the top-level setting.")
    tools: dict[Name, Tool] = Field(
        {}, description="As `tools`: its own, and what it changes in the top-level ones."
    )
    budget: TenantBudget = TenantBudget()
    helpdesk: Helpdesk | None = Field(
        None, description="As `helpdesk`, of which it inherits nothing. Else that one is used."
    )

    def __hash__(self) -> int:
        return hash((self.pack, self.classifier))


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_nested_delimiter="__", env_ignore_empty=True, frozen=True
    )

    sandbox: bool = Field(False, description="Simulate each part that has no address.")
    pack: Path = Field(Path("pack"), description="The folder of the pack that any tenant gets.")
    classifier: Path | None = Field(
        None, description="From `train`. Without it, one is fitted to the pack."
    )
    tenants: dict[Name, Tenant] = {}
    kafka: Kafka = Kafka()
    models: Models = Models()
    tools: dict[Name, Tool] = {}
    budget: Budget = Budget()
    ladder: LadderLimits = LadderLimits()
    confidence: Confidence = Confidence()
    embedding: Embedding = Embedding()
    routing: Routing = Routing()
    cache: Cache = Cache()
    audit: Auditing = Auditing()
    metrics: Metrics = Metrics()
    serve: Serve = Serve()
    helpdesk: Helpdesk = Helpdesk()
    gate: Gate = Gate()
    folder: Path = Field(Path(), description="Where relative paths start: the file's own folder.")
    _file: Path | None = None

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    def tools_of(self, tenant: str) -> dict[str, Tool]:
        return self.tools | (self.tenants[tenant].tools if tenant in self.tenants else {})

    def helpdesks(self) -> dict[str | None, Helpdesk]:
        """By the tenant that owns each. None stands for the top-level one."""
        own = {name: its.helpdesk for name, its in self.tenants.items()}
        every = {None: self.helpdesk} | own
        return {name: each for name, each in every.items() if each and each.url}

    def every_tool(self) -> dict[str, Tool]:
        """The top-level tools by their names, and the tenants' own as `tenant/name`."""
        return self.tools | {
            own_name(tenant, name): tool
            for tenant, its in self.tenants.items()
            for name, tool in its.tools.items()
        }

    def with_tools(self, change: Callable[[str, Tool], Tool]) -> Self:
        """A copy in which `change` has replaced each tool, the tenants' own too."""

        def changed(tools: dict[str, Tool]) -> dict[str, object]:
            return {"tools": {name: change(name, tool) for name, tool in tools.items()}}

        tenants = {n: its.model_copy(update=changed(its.tools)) for n, its in self.tenants.items()}
        return self.model_copy(update=changed(self.tools) | {"tenants": tenants})

    @model_validator(mode="before")
    @classmethod
    def _tenants_inherit_tools(cls, written: dict[str, Any]) -> dict[str, Any]:
        def table(value: object) -> dict[str, Any]:
            """Whatever is no table is left as it is, for its field to refuse."""
            return value if isinstance(value, dict) else {}

        common, tenants = table(written.get("tools")), dict(table(written.get("tenants")))
        # A variable spells the tenant Shop-EU as SHOP_EU, which arrives here as another tenant.
        for spelt in [name for name, its in tenants.items() if "pack" not in table(its)]:
            alike = [name for name in tenants if as_in_a_variable(name) == as_in_a_variable(spelt)]
            meant = [name for name in alike if "pack" in table(tenants[name])]
            if len(meant) == 1:
                tenants[meant[0]] = merged(tenants[meant[0]], tenants.pop(spelt))
        for name, tenant in tenants.items():
            if own := table(table(tenant).get("tools")):
                tools = {n: overlaid(table(common.get(n)), t) for n, t in own.items() if table(t)}
                tenants[name] = tenant | {"tools": own | tools}
        return written | {"tenants": tenants} if tenants else written

    def check_budget(self) -> None:
        """Raises ValueError if a ceiling lacks its prices, or a tenant's rate passes its lane's."""
        tables: list[Budget | TenantBudget] = [self.budget]
        for name, tenant in self.tenants.items():
            tables.append(tenant.budget)
            for lane in ("escalation", "routed"):
                if (getattr(tenant.budget, lane).rate or 0) > getattr(self.budget, lane).rate:
                    raise ValueError(
                        f"tenants.{name}.budget.{lane}.rate is above budget.{lane}.rate, which "
                        "bounds all tenants; raise that one, and give the others lower rates"
                    )
        caps_large = any({t.money_per_day, t.money_per_month} != {None} for t in tables)
        caps_all = any({t.bill_per_day, t.bill_per_month} != {None} for t in tables)
        for size, provider in self.models.every_provider():
            if not provider.price and (caps_all or (caps_large and size == "large")):
                raise ValueError(f"a money ceiling needs {table_of(size, provider)}.price")

    @property
    def tenant_budgets(self) -> dict[str, TenantBudget]:
        return {name: tenant.budget for name, tenant in self.tenants.items()}

    @property
    def file(self) -> Path | None:
        """The file that these settings were read from."""
        return self._file

    @model_validator(mode="after")
    def _has_what_it_needs(self) -> Self:
        self.check_budget()
        if "judge" in self.confidence.signals and not (self.models.judge or self.models.large):
            raise ValueError("the judge signal needs models.judge or models.large")
        for name, tenant in self.tenants.items():
            if tenant.helpdesk and not tenant.helpdesk.url:
                raise ValueError(f"tenants.{name}.helpdesk needs a url of its own")
        return self


def as_in_a_variable(name: str) -> str:
    """A variable's name has no hyphen, and is read in lower case."""
    return name.lower().replace("-", "_")


def load_settings(file: Path | None = None) -> Settings:
    """From `file`, else from the working folder's file if there is one, and the environment."""
    path = file or Path(SETTINGS_FILE)
    written = read_toml(path) if file or path.exists() else {}
    refuse_keys(written, path)
    _refuse_unknown_variables()
    try:
        settings = Settings(**written | {"folder": path.parent / written.get("folder", "")})
    except ValidationError as error:
        raise TiergateError(f"settings: {describe(error, Settings)}") from None
    except ValueError as error:
        raise TiergateError(f"settings: {error}; a list or table is written as JSON") from None
    settings._file = path.absolute() if path.exists() else None
    return _with_files_found(settings)


def _with_files_found(settings: Settings) -> Settings:
    """Certificates and schemas are named relative to the settings' folder."""
    folder, gate = settings.folder, settings.gate
    candidate = gate.candidate and gate.candidate.relative_to(folder)
    found = {
        "kafka": settings.kafka.relative_to(folder),
        "models": settings.models.with_providers(lambda _, it: it.relative_to(folder)),
        "helpdesk": settings.helpdesk.relative_to(folder),
        "tenants": {
            name: its.model_copy(
                update={"helpdesk": its.helpdesk and its.helpdesk.relative_to(folder)}
            )
            for name, its in settings.tenants.items()
        },
        "gate": gate.model_copy(update={"candidate": candidate}),
    }
    return settings.model_copy(update=found).with_tools(lambda _, tool: tool.relative_to(folder))


def _refuse_unknown_variables() -> None:
    known = {*Settings.model_fields, "cache_dir"}
    for variable in os.environ:
        name = variable.removeprefix(ENV_PREFIX).partition("__")[0].lower()
        if variable.startswith(ENV_PREFIX) and name not in known:
            hint = suggestion(name, known) or " (levels are joined by two underscores)"
            raise TiergateError(f"unknown setting {variable}{hint}")
