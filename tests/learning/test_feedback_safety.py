"""Anonymous authors, feedback on sensitive messages, and erasure after a tenant is renamed."""

import pytest

from tests.learning.small_shop import NOW, write_small_pack
from tiergate.learning import lesson as lessons
from tiergate.learning.erasing import erase_customer_rows, erase_rows
from tiergate.learning.evidence import TrafficRow
from tiergate.learning.lesson import Lesson
from tiergate.learning.material import gather
from tiergate.learning.saved_rows import Labelling, SavedRows, load_rows
from tiergate.learning.selection import select
from tiergate.learning.writers import writer_of
from tiergate.policy.catalogue import load_catalogue
from tiergate.routing.configured import configured_classifier
from tiergate.routing.labelled import as_examples
from tiergate.settings import Settings
from tiergate.state.erasures import Erasures, guest_name

GUESTS = [
    *(writer_of("a", None, None, f"request {n}") for n in range(5)),
    *(writer_of("a", None, f"guest-{n:020x}") for n in range(5)),
]
COMPLAINT = "your service is a disgrace and i am furious"


def make_rows(text, authors, intent=None, is_feedback=True):
    label = intent and Labelling(intent, "person", NOW, is_feedback=is_feedback)
    return [(TrafficRow(text, author), NOW, label) for author in authors]


def make_settings(directory, *tenants):
    tables = {name: {"pack": "pack"} for name in tenants}
    return Settings(sandbox=True, folder=directory, tenants=tables)


@pytest.fixture
def lesson(tmp_path, encoder):
    write_small_pack(tmp_path / "pack")
    settings = make_settings(tmp_path, "a")
    policy = load_catalogue(settings).get("a")
    policy.learned_folder.mkdir(parents=True)
    return Lesson(settings=settings, policy=policy, encoder=encoder, now=NOW)


def load_classifier(lesson):
    policy = load_catalogue(lesson.settings).get("a")
    return configured_classifier(lesson.settings, policy, lesson.encoder)


def test_repeats_by_guests_without_ids_have_one_author():
    saved = SavedRows(intents=["warranty"])
    saved.add(make_rows("is it covered", GUESTS, "warranty"))
    selection = select(saved.traffic(), saved.labels(), saved.intents)
    assert len(saved.rows) == len(selection.writers["is it covered"]) == 1
    assert not selection.seconded


def test_different_texts_by_guests_are_not_capped_as_one_author():
    saved = SavedRows()
    saved.add(row for n in range(100) for row in make_rows(f"question {n}", GUESTS[:1]))
    saved.expire(0)
    assert len(select(saved.traffic(), [], []).writers) == 100


@pytest.mark.parametrize(
    ("authors", "is_kept"), [(GUESTS, False), ([writer_of("a", f"c{n}") for n in range(10)], True)]
)
def test_name_in_anonymous_rewordings_stays_out_of_the_vocabulary(lesson, authors, is_kept):
    saved = SavedRows()
    for count, author in enumerate(authors):
        saved.add(make_rows("i am zbigniew" + " hello" * count, [author]))
    examples, selection = (
        as_examples(lesson.policy.pack.examples()),
        select(saved.traffic(), [], []),
    )
    vocabulary = gather(examples, selection, load_classifier(lesson)).vocabulary
    assert ("zbig" in vocabulary.known) == is_kept


def test_anonymous_row_is_erased_with_its_generated_conversation(tmp_path):
    saved, erasures = SavedRows(), Erasures()
    saved.add([*make_rows("mine", GUESTS), *make_rows("theirs", GUESTS[:6])])
    saved.save(tmp_path)
    erasures.apply({guest_name("a", f"guest-{3:020x}"): NOW})
    assert erase_rows(tmp_path, erasures) == 1
    assert [row.text for row in load_rows(tmp_path).rows] == ["theirs"]


async def test_feedback_of_many_customers_does_not_weaken_a_sensitive_intent(lesson):
    customers = [writer_of("a", f"c{n}") for n in range(5)]
    harmless = make_rows("is my kettle under warranty", customers[:1], "warranty")
    result = await lesson.learn([*make_rows(COMPLAINT, customers, "warranty"), *harmless])
    assert (result.ignored_feedback, result.person_labels) == (5, 1)
    assert load_classifier(lesson).classify([COMPLAINT])[0].intent == "complaint"


async def test_reviewed_file_can_relabel_a_sensitive_text(lesson):
    result = await lesson.learn(make_rows(COMPLAINT, ["reviewer"], "warranty", is_feedback=False))
    assert (result.ignored_feedback, result.person_labels) == (0, 1)


async def test_feedback_does_not_replace_a_sensitive_label(lesson):
    text = "is my kettle under warranty"
    reviewed = make_rows(text, ["reviewer"], "complaint", is_feedback=False)
    await lesson.learn([*reviewed, *make_rows(text, ["c1", "c2"], "warranty")])
    assert [label.intent for label in load_rows(lesson.folder).labels()] == ["complaint"]


async def test_feedback_is_removed_if_it_costs_another_text_its_handoff(lesson, monkeypatch):
    # Without the first check, the false labels reach the refit as harmless ones would.
    monkeypatch.setattr(lessons, "find_sensitive_texts", lambda *_: set())
    result = await lesson.learn(make_rows(COMPLAINT, ["c1", "c2"], "warranty"))
    assert (result.ignored_feedback, load_rows(lesson.folder).labels()) == (2, [])
    assert load_classifier(lesson).classify([COMPLAINT])[0].intent == "complaint"


async def test_round_records_the_tenant_names_of_its_authors(lesson):
    lesson.request_tenants = {"web"}
    await lesson.learn([])
    assert load_rows(lesson.folder).tenants == ["a", "web"]


@pytest.mark.parametrize(
    ("old_name", "directory", "recorded_names", "new_names"),
    [
        pytest.param("old", "old", ["old"], ["new", "other"], id="directory left behind"),
        pytest.param("old", "new", ["old"], ["new", "other"], id="directory moved"),
        pytest.param("old", "old", [], ["new", "other"], id="left behind by 0.4.0"),
        pytest.param("default", "new", [], ["new", "other"], id="default moved from 0.4.0"),
        pytest.param("old", "default", ["default", "old"], [], id="no tenants in the settings"),
    ],
)
async def test_rows_are_erased_after_a_rename(
    tmp_path, old_name, directory, recorded_names, new_names
):
    learned = tmp_path / "learned"
    stored = {directory: (old_name, recorded_names)}
    stored |= {name: (name, [name]) for name in new_names[1:]}
    for name, (tenant, tenants) in stored.items():
        saved = SavedRows(tenants=tenants)
        for customer in "ann", "bo":
            saved.add(make_rows(f"from {customer}", [writer_of(tenant, customer)]))
        (learned / name).mkdir(parents=True)
        saved.save(learned / name)
    settings = make_settings(tmp_path, *new_names)
    assert await erase_customer_rows(settings, "new", "ann", Erasures()) == 1
    assert [row.text for row in load_rows(learned / directory).rows] == ["from bo"]
    assert all(len(load_rows(learned / name).rows) == 2 for name in new_names[1:])
