"""`tiergate gate`."""

from typing import TYPE_CHECKING

from tiergate.cli.ask import read_requests
from tiergate.cli.conversation_tests import tests_in_words
from tiergate.cli.options import (
    DEFAULT_ENCODING,
    AsJson,
    Config,
    FileEncoding,
    broker_settings_from,
)
from tiergate.cli.shadow import BaseUrl, Candidate, MessagesFile, Samples, Seed, shadow_in_words
from tiergate.cli.simulate import CORES, FULL_RUN, simulation_in_words
from tiergate.cli.verdicts import show, verdict

if TYPE_CHECKING:
    from tiergate.settings import Settings
    from tiergate.settings.spending import Budget, TenantBudget


def gate(
    model: Candidate = None,
    base_url: BaseUrl = None,
    file: MessagesFile = None,
    encoding: FileEncoding = DEFAULT_ENCODING,
    samples: Samples = None,
    seed: Seed = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Test conversations, simulate, then shadow: exit code 0 only if this policy may ship."""
    from tiergate.cli.running import run_async
    from tiergate.promotion.conversation_tests import run_tests
    from tiergate.promotion.shadow import shadow, with_candidate
    from tiergate.promotion.simulate import simulate

    settings = with_candidate(broker_settings_from(config), model, base_url)
    given = read_requests(file, encoding, {}) if file else None
    tests = run_async(run_tests(settings))
    simulation, tried = simulate(settings, FULL_RUN, cores=CORES), None
    lines = [*tests_in_words(tests), "", *simulation_in_words(simulation), ""]
    failures = [*(f"test: {failure}" for failure in tests.failures), *simulation.failures]
    if not _has_total_spend_cap(settings):
        failures.append(
            "budget: the small model's spend has no ceiling; set budget.bill_per_month or "
            "budget.bill_per_day"
        )
    # A policy that has failed already is worth no premium calls.
    if not failures:
        tried = run_async(shadow(settings, given, samples or settings.gate.samples, seed))
        lines += [*shadow_in_words(tried), ""]
        failures += [f"shadow: {failure}" for failure in tried.failures]
    report = {
        "passed": not failures,
        "failures": failures,
        "tests": tests,
        "simulation": simulation,
    }
    show(report | {"shadow": tried}, lines + verdict("The gate", failures), as_json, not failures)


def _has_total_spend_cap(settings: Settings) -> bool:
    """Return whether `[budget]`, or else every tenant's budget, caps the spend on all models."""

    def is_capped(budget: Budget | TenantBudget) -> bool:
        return budget.bill_per_day is not None or budget.bill_per_month is not None

    tenant_budgets = settings.tenant_budgets.values()
    return is_capped(settings.budget) or bool(
        tenant_budgets and all(map(is_capped, tenant_budgets))
    )
