"""Every tenant's policy. A catalogue never changes: a batch takes one, and keeps it to its end."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

from tiergate.core.digest import digest, file_digest
from tiergate.core.errors import TiergateError
from tiergate.core.events import DEFAULT_TENANT
from tiergate.knowledge.folder import pages_version
from tiergate.policy.confirmed import Confirmed, read_groups
from tiergate.policy.learned import CLASSIFIER_FILE, learned_folder
from tiergate.policy.pack import Intent, Pack, load_pack
from tiergate.policy.policy import Policy
from tiergate.policy.rules import rules_of
from tiergate.settings import Settings, Tenant, Tool
from tiergate.settings.toml_files import suggestion

PAGES_FOLDER = "knowledge"


@dataclass(frozen=True)
class Catalogue:
    named: Mapping[str, Policy]
    # Until the settings name a tenant, any tenant gets this policy.
    for_anyone: Policy | None

    def get(self, tenant: str) -> Policy | None:
        return self.named.get(tenant, self.for_anyone)

    def __iter__(self) -> Iterator[Policy]:
        return iter([self.for_anyone] if self.for_anyone else self.named.values())


def load_catalogue(settings: Settings) -> Catalogue:
    # Tenants often share files. These memories end with this call, so a reload reads afresh.
    digest_of_file = cache(lambda name: digest((settings.folder / name).read_bytes()))

    @cache
    def as_written(tenant: Tenant) -> Policy:
        pack, file = _checked_pack(tenant, settings), tenant.classifier
        folder = settings.folder / tenant.pack / PAGES_FOLDER
        pages, tools = pages_version(folder), settings.tools | tenant.tools
        files = pack.version, pages, digest_of_file(file) if file else None
        version = _version(files, tools, settings)
        return Policy(pack, rules_of(pack), version, file and settings.folder / file, folder, pages)

    def load(name: str, tenant: Tenant) -> Policy:
        folder = learned_folder(settings, name)
        policy = as_written(tenant)
        confirmed = Confirmed(read_groups(folder, policy.pack))
        policy = replace(policy, learned_folder=folder, confirmed=confirmed)
        if tenant.classifier or not (learned := folder / CLASSIFIER_FILE).exists():
            return policy
        version = digest(policy.version, file_digest(learned)).hex()[:12]
        return replace(policy, version=version, has_learned_classifier=True)

    if settings.tenants:
        return Catalogue({name: load(name, each) for name, each in settings.tenants.items()}, None)
    anyone = Tenant(pack=settings.pack, classifier=settings.classifier)
    return Catalogue({}, load(DEFAULT_TENANT, anyone))


def _checked_pack(tenant: Tenant, settings: Settings) -> Pack:
    folder = settings.folder / tenant.pack
    pack = load_pack(folder)
    if pack.general.sample and not settings.sandbox:
        raise TiergateError(
            f"{folder} holds the sample shop's made-up facts, which are served only with "
            "sandbox = true; put in your own, then remove `sample = true` from its pack.toml"
        )
    for name, intent in pack.intents.items():
        if fault := _fault_in_tools(intent, settings.tools | tenant.tools):
            raise TiergateError(f"{folder / 'intents' / name}.toml: {fault}")
    return pack


def _fault_in_tools(intent: Intent, tools: Mapping[str, Tool]) -> str | None:
    for name in intent.tools:
        tool = tools.get(name)
        if not tool:
            return f"the settings declare no tool {name}{suggestion(name, tools)}"
        if tool.kind == "write" and intent.scope != "never":
            return f"{name} writes, so the scope must be never"
        if (tool.personal or tool.signs_in) and intent.scope == "shared":
            return f"{name} is personal, so the scope cannot be shared"
    return None


def _version(files: object, tools: Mapping[str, Tool], settings: Settings) -> str:
    # Addresses are left out: workers may reach one model by several, and must still share answers.
    models = [
        it and (it.model, it.max_tokens, it.extra_body)
        for model in (settings.models.small, settings.models.large)
        for it in (model.every_provider if model else [model])
    ]
    telling = {"description", "kind", "personal", "signs_in", "confirm", "parameters"}
    declared = {name: tool.model_dump(include=telling) for name, tool in tools.items()}
    routing = settings.embedding.model, settings.routing.model_dump()
    confidence = settings.confidence.model_dump()
    return digest(files, settings.sandbox, models, declared, routing, confidence).hex()[:12]
