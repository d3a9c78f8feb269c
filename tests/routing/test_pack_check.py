"""Edits to a pack whose settings name a `classifier` file."""

import asyncio

import pytest

from tests.harness import until
from tests.learning.small_shop import NOW, heard, write_small_pack
from tiergate.agents import edits
from tiergate.cli.train import train
from tiergate.core.errors import TiergateError
from tiergate.learning.lesson import Lesson
from tiergate.policy.catalogue import load_catalogue
from tiergate.promotion.conversation_tests import run_tests
from tiergate.routing.configured import configured_routers
from tiergate.routing.storage import read_model, write_model
from tiergate.settings import load_settings

PARROTS = 'description = "Parrots"\ntier = "small"\nexamples.en = ["parrot food", "bird seed"]\n'


@pytest.fixture
def settings(tmp_path):
    write_small_pack(tmp_path / "pack")
    (config := tmp_path / "tiergate.toml").write_text('sandbox = true\nclassifier = "fitted"\n')
    train(out=tmp_path / "fitted", config=config)
    return load_settings(config)


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def add_intent(intents):
    (intents / "parrots.toml").write_text(PARROTS)


def remove_intent(intents):
    (intents / "newsletter.toml").unlink()


def add_example(intents):
    replace_text(intents / "warranty.toml", "en = [", 'en = ["is the drum covered", ')


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (add_intent, "does not know the pack's intent parrots"),
        (remove_intent, "knows the intent newsletter, which the pack lacks"),
        (add_example, "before the examples of the intent warranty changed"),
    ],
)
async def test_edit_is_refused_at_start_and_in_tests_until_retrained(
    settings, encoder, edit, cause
):
    edit(settings.folder / "pack/intents")
    with pytest.raises(TiergateError, match=f"{cause}.*tiergate train"):
        configured_routers(settings, load_catalogue(settings), encoder)
    with pytest.raises(TiergateError, match=cause):
        await run_tests(settings)
    train(out=settings.folder / "fitted", config=settings.file)
    assert configured_routers(settings, load_catalogue(settings), encoder)


def test_edit_that_needs_no_training_is_served(settings, encoder):
    replace_text(settings.folder / "pack/intents/warranty.toml", '"small"', '"large"')
    (policy,) = configured_routers(settings, load_catalogue(settings), encoder)
    assert policy.intent("warranty").tier == "large"


async def test_learn_brings_the_file_up_to_date_with_the_pack(settings, encoder):
    for text in "is my lamp covered", "is my fan covered":
        policy = load_catalogue(settings).for_anyone
        policy.learned_folder.mkdir(parents=True, exist_ok=True)
        await Lesson(settings=settings, policy=policy, encoder=encoder, now=NOW).learn(
            heard([text])
        )
        assert configured_routers(settings, [policy], encoder)
        add_intent(settings.folder / "pack/intents")
    assert "parrots" in read_model(settings.folder / "fitted").pack_digests


@pytest.mark.parametrize("is_from_0_4_0", [False, True])
async def test_live_edit_is_refused_until_retrained(settings, monkeypatch, caplog, is_from_0_4_0):
    file = settings.folder / "fitted"
    if is_from_0_4_0:
        write_model(read_model(file)._replace(pack_digests=None), file)
    monkeypatch.setattr(edits, "LOOK_SECONDS", 0.01)
    catalogues = []
    task = asyncio.create_task(edits.Edits(settings).follow(catalogues.append))
    try:
        add_example(settings.folder / "pack/intents")
        await until(lambda: "keeps its last good version" in caplog.text)
        assert "was trained before" in caplog.text and not catalogues
        train(out=file, config=settings.file)
        await until(lambda: catalogues)
    finally:
        task.cancel()
