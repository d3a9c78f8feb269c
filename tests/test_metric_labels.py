"""However many tenants and tools there are, the series are few, and a loud tenant has its name."""

from prometheus_client import REGISTRY

from tests.analytics.records import outcome
from tests.engine.rig import Rig, fails
from tiergate.agents.monitor import _gauge_breakers
from tiergate.audit import labels, metrics
from tiergate.audit.labels import MOST_TENANTS, MOST_TOOLS, OTHER, TenantLabels
from tiergate.core.events import ToolUse


def values(label, prefix="tiergate_"):
    samples = (each for family in REGISTRY.collect() for each in family.samples)
    return {s.labels[label] for s in samples if s.name.startswith(prefix) and label in s.labels}


async def delivered(outcomes):
    return outcomes


async def test_a_loud_latecomer_among_20000_tenants_takes_a_quiet_ones_label(monkeypatch):
    now = [0]
    monkeypatch.setattr(metrics, "TENANTS", TenantLabels(lambda: now[0], metrics.forget_tenant))
    monkeypatch.setattr(labels, "_tools", set())
    for tenant in values("tenant"):
        metrics.forget_tenant(tenant)

    def of(tenant):
        use = ToolUse(tool=f"of-{tenant}", status="ok", cached=True, milliseconds=0)
        return outcome(0, tenant=tenant, tier="small", tools=[use])

    for start in range(0, 20_000, 1_000):
        now[0] += 30
        batch = [of(f"t{number}") for number in range(start, start + 1_000)]
        await metrics.counted(delivered(batch + [of("loud")] * (20 if start else 0)))
    assert len(values("tenant")) == MOST_TENANTS + 1 and {"loud", OTHER} <= values("tenant")
    assert len({name for name in values("tool") if name.startswith("of-")}) == MOST_TOOLS


def test_each_provider_has_a_breakers_gauge_and_tenants_own_tools_share_one():
    own = {"pack": "pack", "tools": {"get_order": {"timeout_seconds": 1}}}
    rig = Rig(
        models={"small": {"providers": {"backup": {"model": "m"}}}},
        tenants={f"own{number}": own for number in range(60)},
    )
    rig.usual["small", "main"] = lambda _: fails()
    for _ in range(10):
        rig.ask()
    _gauge_breakers(rig.engine.ladder)
    shown = {name for name in values("upstream") if "get_order" in name or "tool:" not in name}
    tools = {"tool:get_order", f"tool:{OTHER}/get_order"}
    assert shown == {"small:main", "small:backup", "large"} | tools
    is_open = [
        REGISTRY.get_sample_value("tiergate_breaker_open", {"upstream": f"small:{provider}"})
        for provider in ("main", "backup")
    ]
    assert is_open == [1, 0]
