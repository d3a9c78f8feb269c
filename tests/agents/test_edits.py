"""Edits to a pack, taken up by a worker that goes on running."""

import asyncio
import logging
import re
import shutil
from pathlib import Path

import pytest

from tests.harness import eventually, until
from tiergate.agents import edits
from tiergate.agents.stamps import stamp_of
from tiergate.audit import metrics
from tiergate.sandbox.starter import write_starter
from tiergate.settings import Tenant, load_settings

SMALL_PACK = Path(__file__).parents[1] / "upgrade/samples/shop/pack"


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new, 1))


def edit_answer(pack, words):
    edit(pack / "intents/shipping_fee.toml", '[answer]\nzh = "', f'[answer]\nzh = "{words}')


@pytest.fixture
async def two_shops(tmp_path, monkeypatch):
    """The catalogues that a worker with tenants a and b is given, in order."""
    monkeypatch.setattr(edits, "LOOK_SECONDS", 0.01)
    settings = load_settings(write_starter(tmp_path))
    for name in "ab":
        shutil.copytree(tmp_path / "pack", tmp_path / name)
    tenants = {name: Tenant(pack=name) for name in "ab"}
    watcher = edits.Edits(settings.model_copy(update={"tenants": tenants}))
    given = [watcher.catalogue]
    following = asyncio.create_task(watcher.follow(given.append))
    yield given
    following.cancel()


def answer_of(catalogue, tenant):
    return catalogue.get(tenant).template("shipping_fee", "zh")


async def test_an_edit_changes_that_tenants_policy_and_no_other(two_shops, tmp_path):
    edit_answer(tmp_path / "a", "新")
    await until(lambda: answer_of(two_shops[-1], "a").startswith("新"))
    first, last = two_shops[0], two_shops[-1]
    assert last.get("a").version != first.get("a").version
    assert last.get("b") is first.get("b")
    assert not answer_of(first, "a").startswith("新")


async def test_a_broken_edit_keeps_the_old_version_says_why_and_holds_up_nobody(
    two_shops, tmp_path, caplog
):
    caplog.set_level(logging.ERROR)
    broken = tmp_path / "a/intents/shipping_fee.toml"
    edit(broken, 'tier = "faq"', 'tier = "fax"')
    edit_answer(tmp_path / "b", "新")
    await until(lambda: metrics.BROKEN_EDITS._value.get() == 1)
    await until(lambda: answer_of(two_shops[-1], "b").startswith("新"))
    assert two_shops[-1].get("a") is two_shops[0].get("a")
    assert "tenant a keeps its last good version" in caplog.text
    assert "shipping_fee.toml" in caplog.text and "tier" in caplog.text

    edit(broken, 'tier = "fax"', 'tier = "faq"')
    await until(lambda: metrics.BROKEN_EDITS._value.get() == 0)


def test_a_stamp_sees_edits_new_files_and_moved_links_but_no_editors_litter(tmp_path):
    pack, link = tmp_path / "one", tmp_path / "current"
    (pack / "intents").mkdir(parents=True)
    (pack / "intents/a.toml").write_text("a")
    (pack / "intents/loop").symlink_to(pack)
    link.symlink_to(pack)
    stamps = [stamp_of(link)]
    (pack / "intents/.a.toml.swp").write_text("litter")
    assert stamp_of(link) == stamps[0]

    (pack / "intents/a.toml").write_text("ab")
    stamps.append(stamp_of(link))
    (pack / "intents/b.toml").write_text("b")
    stamps.append(stamp_of(link))
    link.unlink()
    link.symlink_to(shutil.copytree(pack, tmp_path / "two", symlinks=True))
    stamps.append(stamp_of(link))
    assert len(set(stamps)) == 4


def test_a_running_worker_serves_a_new_answer_a_new_intent_and_a_new_budget(pipeline):
    pack = pipeline.folder / "pack"
    # With only two intents, and small ones, a refit takes a moment.
    shutil.rmtree(pack / "intents")
    (pack / "intents").mkdir()
    general = (pack / "pack.toml").read_text()
    (pack / "pack.toml").write_text(
        re.sub(r"(?ms)^\[(sensitive|unknown)\].*?(?=^\[|\Z)", "", general)
    )
    for name in ("shipping_fee", "warranty"):
        shutil.copy(SMALL_PACK / f"intents/{name}.toml", pack / "intents")
    worker = pipeline.start_worker()
    assert not pipeline.ask("运费多少")["text"].startswith("新")
    edit_answer(pack, "新")
    eventually(lambda: pipeline.ask("运费多少")["text"].startswith("新"))

    question = "do you sell parrot food"
    assert pipeline.ask(question)["intent"] is None
    examples = [question, "is there food for parrots", "bird seed for my parrot", "parrot feed"]
    examples += [f"{each} please" for each in examples]
    (pack / "intents/parrots.toml").write_text(
        f'description = "Parrot food"\ntier = "small"\n[examples]\nen = {examples}'
    )
    eventually(lambda: pipeline.ask(question)["intent"] == "parrots", 120)

    edit(pipeline.folder / "tiergate.toml", "[budget]\n", "[budget]\nbill_per_day = 0\n")
    asking = (f"{question} number {n}" for n in range(10_000))
    eventually(lambda: pipeline.ask(next(asking))["cause"] == "bill_ceiling")
    assert worker.stop() == 0
    logged = worker.output().partition("Worker is ready")[2].splitlines()[1:]
    assert logged and all(line.startswith('{"at"') for line in logged)
