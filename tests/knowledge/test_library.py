import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.bench.knowledge_sets import SAMPLE_PAGES, sample_questions
from tiergate.core.events import Turn
from tiergate.knowledge import pages, postings
from tiergate.knowledge.evaluation import evaluate
from tiergate.knowledge.folder import pages_version
from tiergate.knowledge.library import Finding, Search, open_library

WRAP = "# Gift wrap\nGift wrapping costs six yuan."
KETTLE = "# Descaling a kettle\nBoil citric acid."
ENGRAVING = [Turn("user", "can you engrave a flask?"), Turn("assistant", "Yes, with a name.")]


@pytest.fixture(scope="module")
def shop(encoder, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIERGATE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        return open_library(SAMPLE_PAGES, encoder)


@pytest.fixture
def pages_read(monkeypatch):
    names, read = [], pages.entries_of
    monkeypatch.setattr(pages, "entries_of", lambda file: names.append(file.name) or read(file))
    return names


def sources(library, *query):
    return [passage.source for passage in library.search([Search(*query)])[0].passages]


def test_the_sample_help_centre_answers_its_questions_and_no_others(shop):
    scores = evaluate(shop, sample_questions())
    assert scores.misses == []
    assert scores.answerable_kept > 0.95
    assert scores.unanswerable_refused > 0.9
    assert scores.clear_and_right == 1
    assert shop.version == pages_version(SAMPLE_PAGES)


def test_a_plain_question_is_clearly_answered(shop):
    findings = shop.search(
        [Search("do you do gift wrapping?"), Search("羽絨服怎麼洗"), Search("ok")]
    )
    assert [finding.is_clear for finding in findings] == [True, True, False]


@pytest.mark.parametrize(
    "text", ["ok", "thanks!", "where is my order 123", "still waiting", "好的"]
)
def test_small_talk_gets_no_passage_even_after_a_page_was_used(shop, text):
    assert sources(shop, text) == sources(shop, text, ENGRAVING) == []


@pytest.mark.parametrize("text", ["how much is it?", "how many characters?"])
def test_a_follow_up_stays_on_its_topic(shop, text):
    assert sources(shop, text, ENGRAVING)[0] == "en/gifts.md#engraving"


def test_a_new_question_leaves_the_old_topic(shop):
    assert sources(shop, "when do points expire?", ENGRAVING)[0].startswith("en/membership")


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_customers_language_is_preferred(shop, language):
    assert shop.rank(Search("220 V 50 Hz", [], language)).entries[0].document.startswith(language)


@pytest.mark.parametrize("text", ["", "?", "\ud83d gift", "\0", "wrap " * 9999, "ไหม", "x" * 9999])
def test_any_text_can_be_searched(shop, text):
    assert len(sources(shop, text, [Turn("user", text), Turn("agent", text)], "de")) <= 3


def test_a_library_of_one_page_is_used(folder, encoder, cache):
    (folder / "wrap.md").write_text(WRAP)
    library = open_library(folder, encoder)
    assert sources(library, "how much does gift wrapping cost?") == ["wrap.md"]
    assert sources(library, "where is my order?") == []


@pytest.mark.parametrize("page", [None, "", "..."])
def test_a_library_with_no_words_finds_nothing(folder, encoder, cache, page):
    if page is not None:
        (folder / "the.md").write_text(page)
    assert open_library(folder, encoder).search([Search("gift wrap")]) == [Finding()]


def test_only_changed_pages_are_read_again(folder, encoder, cache, pages_read):
    (folder / "wrap.md").write_text(WRAP)
    (folder / "kettle.md").write_text(KETTLE)
    first = open_library(folder, encoder)
    open_library(folder, encoder)
    for price in ("seven", "eight", "nine"):
        (folder / "wrap.md").write_text(WRAP.replace("six", price))
        library = open_library(folder, encoder)
        assert price in library.search([Search("gift wrap")])[0].passages[0].text
    assert pages_read == ["kettle.md", *["wrap.md"] * 4]
    assert sources(library, "descale my kettle") == ["kettle.md"]
    assert len([path for path in cache.iterdir() if path.is_dir()]) == 2
    assert "six" in first.search([Search("gift wrap")])[0].passages[0].text


def test_a_removed_page_is_never_found(folder, encoder, cache):
    (folder / "wrap.md").write_text(WRAP)
    (folder / "kettle.md").write_text(KETTLE)
    open_library(folder, encoder)
    (folder / "kettle.md").unlink()
    ranking = open_library(folder, encoder).rank(Search("descaling a kettle"))
    assert [entry.document for entry in ranking.entries] == ["wrap.md"]


def test_a_page_that_changes_while_it_is_indexed_is_not_kept_as_the_old_one(
    folder, encoder, cache, monkeypatch
):
    page, read = folder / "wrap.md", pages.entries_of
    page.write_text(WRAP)
    with monkeypatch.context() as patch:
        patch.setattr(pages, "entries_of", lambda file: page.write_text(KETTLE) and read(file))
        assert open_library(folder, encoder).version == pages_version(folder)
    page.write_text(WRAP)
    assert sources(open_library(folder, encoder), "gift wrap") == ["wrap.md"]


def test_tenants_that_share_a_cache_do_not_share_pages(tmp_path, encoder, cache):
    found = []
    for tenant, page in (("a", WRAP), ("b", KETTLE)):
        (tmp_path / tenant).mkdir()
        (tmp_path / tenant / "page.md").write_text(page)
        found.append(sources(open_library(tmp_path / tenant, encoder), "gift wrap"))
    assert found == [["page.md"], []]


def test_workers_that_start_together_index_once(folder, encoder, cache, pages_read):
    (folder / "wrap.md").write_text(WRAP)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: len(open_library(folder, encoder)), range(3))) == [1] * 3
    assert pages_read == ["wrap.md"]


def test_a_read_only_cache_is_read_and_left_alone(folder, encoder, cache, pages_read, monkeypatch):
    (folder / "wrap.md").write_text(WRAP)
    open_library(folder, encoder)
    before = sorted(cache.rglob("*"))
    monkeypatch.setattr(os, "access", lambda *_: False)  # Modes do not stop root.
    (folder / "kettle.md").write_text(KETTLE)
    assert sources(open_library(folder, encoder), "descale my kettle") == ["kettle.md"]
    assert (pages_read, sorted(cache.rglob("*"))) == (["wrap.md", "kettle.md"], before)


@pytest.mark.parametrize("name", ["contents.msgpack", "postings.npy", "graph.usearch"])
def test_a_damaged_index_is_built_again(folder, encoder, cache, name):
    (folder / "wrap.md").write_text(WRAP)
    open_library(folder, encoder)
    next(cache.glob(f"*/{name}")).write_bytes(b"damaged")
    assert sources(open_library(folder, encoder), "gift wrap") == ["wrap.md"]


def test_a_common_term_keeps_its_best_passages(monkeypatch):
    monkeypatch.setattr(postings, "LEAST_KEPT", 2)
    passages = np.array([[7, 1, 1], [7, 7, 7], [7, 2, 2], [7, 7, 3]], np.uint32)
    matches = postings.postings_of(list(passages)).matches(np.array([7, 9, 2], np.uint32))
    assert (matches.rows.tolist(), matches.lengths) == ([1, 3, 2], [2, 0, 1])
    assert matches.rarities[0] < matches.rarities[2] < matches.rarities[1] == 1
