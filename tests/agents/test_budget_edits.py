"""Edits to the budget tables, taken up by a worker that goes on running."""

import asyncio

import pytest

from tests.harness import until
from tiergate.agents import budget_edits
from tiergate.settings import load_settings

START = """
[models.small]
model = "s"
[tenants.a]
pack = "pack"
"""


@pytest.fixture
async def worker(tmp_path, monkeypatch):
    """The settings file, the settings that were put in force, and whether each edit was broken."""
    monkeypatch.setattr(budget_edits, "LOOK_SECONDS", 0.01)
    file, enacted, broken = tmp_path / "tiergate.toml", [], []
    file.write_text(START)
    settings = load_settings(file)

    async def enact(old, new):
        assert old == (enacted or [settings])[-1]
        enacted.append(new)

    follow = budget_edits.follow_budget(settings, settings.file, enact, broken.append)
    following = asyncio.create_task(follow)
    yield file, enacted, broken
    following.cancel()


async def test_edits_to_either_table_are_put_in_force(worker):
    file, enacted, _ = worker
    file.write_text(START + "[budget]\ncalls_per_minute = 7")
    await until(lambda: enacted and enacted[-1].budget.calls_per_minute == 7)
    file.write_text(START + "budget.routed.rate = 0.01")
    await until(lambda: enacted[-1].tenant_budgets["a"].routed.rate == 0.01)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("", "is empty"),
        (START + "[budget]\ncalls_per_minute = -1", "calls_per_minute"),
        (
            START.replace('"s"', '"s"\nprice = {input=1, output=1}') + "budget.bill_per_day = 1",
            "price",
        ),
    ],
)
async def test_a_broken_edit_keeps_the_old_limits_and_says_why(worker, caplog, text, why):
    file, enacted, broken = worker
    file.write_text(text)
    await until(lambda: True in broken)
    assert why in caplog.text and not enacted
    file.write_text(START)
    await until(lambda: not broken[-1])
