"""A tenant's lessons and its learned folder. The fit is a stand-in, whose verdict a test sets."""

import json
import shutil

import pytest

from tests.learning.small_shop import CHESS, NOW, heard, write_small_pack
from tiergate.core.errors import TiergateError
from tiergate.learning import lesson as lessons
from tiergate.learning.comparison import Comparison
from tiergate.learning.labeller import INSTRUCTIONS
from tiergate.learning.lesson import Lesson, Teaching, sole_use_of
from tiergate.learning.refit import Refit
from tiergate.learning.saved_rows import Base, Labelling, load_rows
from tiergate.policy.catalogue import load_catalogue
from tiergate.policy.pack import load_pack
from tiergate.routing.classifier import Classifier, Example
from tiergate.routing.configured import configured_classifier, configured_routers
from tiergate.routing.training import examples_version
from tiergate.settings import Settings
from tiergate.text.normalise import normalise

DAY = 86_400_000
COVER = [f"is my {item} still covered" for item in ("kettle", "lamp", "laptop")]


class Learner:
    def __init__(self, folder, encoder):
        self.folder, self.encoder, self.changes = folder, encoder, {}
        self.is_better, self.fits, self.asked = True, [], []
        write_small_pack(folder / "pack")

    @property
    def settings(self):
        return Settings(**{"sandbox": True, "folder": self.folder} | self.changes)

    def policy(self, tenant="a"):
        return load_catalogue(self.settings).get(tenant)

    def served(self, tenant="a"):
        return configured_classifier(self.settings, self.policy(tenant), self.encoder)

    def fit(self, examples, traffic, labels, *_):
        self.fits.append((examples, traffic, labels))
        facts = {"version": f"fit {len(self.fits)}", "examples_version": examples_version(examples)}
        return Classifier(self.first.model._replace(**facts), self.encoder)

    def refit(self, *evidence):
        comparison = Comparison(**dict.fromkeys(Comparison.__struct_fields__) | self.verdict)
        return Refit(self.fit(*evidence), comparison)

    @property
    def verdict(self):
        return {"is_better": self.is_better}

    async def consult(self, prompt, material):
        if not prompt.startswith(INSTRUCTIONS):
            return None
        known = {normalise(text): name for text, name in self.policy().pack.examples()}
        shown = json.loads(material)
        self.asked += [text for text in shown.values() if text not in known]
        return json.dumps(
            {
                key: known.get(text, "oos:chess" if "chess" in text else "warranty")
                for key, text in shown.items()
            }
        )

    async def learn(self, rows, now=NOW, simulated=False, **how):
        policy, teaching = self.policy(), Teaching(self.consult, 10, 3, simulated)
        lesson = Lesson(
            settings=self.settings,
            policy=policy,
            encoder=self.encoder,
            now=now,
            teaching=teaching,
            **how,
        )
        if not lesson.dry_run:
            lesson.folder.mkdir(parents=True, exist_ok=True)
        return await lesson.learn(rows)


@pytest.fixture
def learner(tmp_path, encoder, monkeypatch):
    learner = Learner(tmp_path, encoder)
    learner.first = learner.served()
    monkeypatch.setattr(lessons, "refit", learner.refit)
    monkeypatch.setattr("tiergate.learning.refit.fit_with_traffic", learner.fit)
    # The stand-in's classifiers must stay out of the real cache.
    (cache := tmp_path / "cache").mkdir()
    monkeypatch.setattr("tiergate.routing.training.cache_folder", lambda _: cache)
    monkeypatch.setattr("tiergate.routing.training.train", lambda *_: learner.first)
    return learner


async def test_only_a_better_classifier_is_served_and_only_to_its_tenant(learner):
    learner.changes = {"tenants": {"a": {"pack": "pack"}, "b": {"pack": "pack"}}}
    before, learner.is_better = learner.policy().version, False
    assert not (await learner.learn(heard(COVER))).replaced
    assert learner.policy().version == before

    learner.is_better = True
    learnt = await learner.learn([])
    assert learnt.replaced == str(learner.folder / "learned/a/classifier.safetensors")
    assert learner.policy().version != before == learner.policy("b").version
    routers = configured_routers(
        learner.settings, load_catalogue(learner.settings), learner.encoder
    )
    assert [each.classifier.version for each in routers.values()] == [
        "fit 2",
        learner.first.version,
    ]

    shutil.copy(learner.folder / "learned/a/previous.safetensors", learnt.replaced)
    assert learner.served().version == learner.first.version


async def test_a_label_is_bought_once_and_outlives_its_row_while_others_write_the_words(learner):
    learner.is_better = False
    assert (await learner.learn(heard(COVER))).new_labels == 3
    await learner.learn(heard(COVER))
    later = await learner.learn(heard(COVER[:1], NOW + 31 * DAY, writer="new"), now=NOW + 31 * DAY)
    assert sorted(learner.asked) == sorted(COVER) and later.model_labels == 1
    stored = (learner.folder / "learned/default/rows.json").read_text()
    assert "lamp" not in stored and f"w{COVER[0]}" not in stored


async def test_a_persons_latest_word_outranks_a_model_and_an_older_correction(learner):
    await learner.learn(heard(COVER))
    for intent, at in ("newsletter", NOW - 2), ("complaint", NOW - 1), ("newsletter", NOW - 2):
        await learner.learn(heard(COVER[:1], label=Labelling(intent, "person", at)))
    labels = [label[1:3] for label in learner.fits[-1][2] if label.text == COVER[0]]
    assert labels == [("complaint", "person")] and len(learner.asked) == 3


async def test_one_writer_cannot_spend_the_teacher_however_many_rounds_there_are(learner):
    for round in range(3):
        await learner.learn(heard([f"flood {round} {n}" for n in range(40)], writer="one"))
    assert len(learner.asked) <= lessons.LABELS_A_WRITER


async def test_near_misses_get_the_calls_that_labels_leave_from_a_real_model_only(
    learner, monkeypatch
):
    async def confirm(traffic, policy, router, encoder, consult, folder, most_calls):
        return len(traffic), router.classifier.version, most_calls

    monkeypatch.setattr(lessons, "confirm_near_misses", confirm)
    assert (await learner.learn(heard([*COVER, "one more"]))).near_misses == (4, "fit 1", 10 - 2)
    assert (await learner.learn([], simulated=True)).near_misses is None


async def test_a_dry_run_asks_and_writes_nothing(learner):
    learnt = await learner.learn(heard(COVER), dry_run=True)
    assert (learnt.wanted_labels, learnt.comparison.is_better, learnt.replaced) == (3, True, None)
    assert not learner.asked and not (learner.folder / "learned").exists()


async def test_a_proposal_needs_several_writers_and_can_be_moved_into_the_pack(learner):
    assert not (await learner.learn(heard(CHESS[:3], writer="one"))).proposals
    (proposal,) = (await learner.learn(heard(CHESS[2:]))).proposals
    assert (proposal.name, proposal.writers, sorted(proposal.examples)) == (
        "chess",
        3,
        sorted(CHESS),
    )
    assert "chess" not in learner.policy().pack.intents

    shutil.move(
        learner.folder / "learned/default/proposed/chess.toml", learner.folder / "pack/intents"
    )
    assert sorted(load_pack(learner.folder / "pack").intents["chess"].examples.all()) == sorted(
        CHESS
    )
    # "None fits" was said before there was an intent that does.
    learner.served()
    examples, traffic, labels = learner.fits[-1]
    assert Example(CHESS[0], "chess") in examples and traffic and not labels


async def test_no_intent_is_proposed_for_questions_that_a_page_answers(learner):
    assert (await learner.learn(heard(CHESS))).proposals
    (pages := learner.folder / "pack/knowledge").mkdir()
    (pages / "chess.md").write_text("\n".join(f"## {text}\n\nYes: {text}.\n" for text in CHESS))
    (pages / "other.md").write_text("# Delivery\n\nParcels leave on weekdays.")
    assert not (await learner.learn([])).proposals


async def test_an_edited_pack_is_refitted_once_with_the_rows_that_were_in_service(learner):
    await learner.learn(heard(COVER[:2]))
    learner.is_better = False
    await learner.learn(heard(COVER[2:]))
    write_small_pack(learner.folder / "pack", examples=9)
    assert learner.served().version == learner.served().version == "fit 3"
    examples, traffic, labels = learner.fits[-1]
    assert len(examples) == 27 and {row.text for row in (*traffic, *labels)} == set(COVER[:2])

    (learner.folder / "learned/default/rows.json").unlink()
    assert learner.served().version == learner.first.version


async def test_another_misroute_cost_or_leaving_the_sandbox_outdates_what_was_learnt(learner):
    await learner.learn(heard(COVER), simulated=True)
    assert learner.served().version == "fit 1"
    learner.changes = {"routing": {"misroute_cost": 5}}
    assert learner.served().version == "fit 2" and learner.fits[-1][2]
    general = learner.folder / "pack/pack.toml"
    general.write_text(general.read_text().replace("sample = true", ""))
    learner.changes = {"sandbox": False}
    assert learner.served().version == "fit 3" and not learner.fits[-1][2]
    learner.is_better = False
    await learner.learn([])
    assert learner.served().version != "fit 1"


async def test_a_named_classifier_is_replaced_and_keeps_what_its_own_examples_taught(learner):
    own = [Example("my own words", "warranty"), Example("stop the mail", "newsletter")]
    learner.fit(own, [], []).save(file := learner.folder / "mine.safetensors")
    learner.changes = {"classifier": file.name}
    with pytest.raises(TiergateError, match="--examples FILE"):
        await learner.learn(heard(COVER))
    assert not learner.asked

    assert (await learner.learn([], base=Base(own, True, []))).replaced == str(file)
    write_small_pack(learner.folder / "pack", examples=9)
    await learner.learn([])
    assert learner.served().version == "fit 3"
    assert learner.fits[-1][0][:2] == own and len(learner.fits[-1][0]) == 29


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("rows.json", '{"format": 99}', "upgrade Tiergate"),
        ("rows.json", '{"format": 1, "rows": [', "is damaged"),
        ("classifier.safetensors", "junk", "Put previous.safetensors in its place"),
    ],
)
async def test_a_file_that_cannot_be_read_is_named_with_its_remedy(learner, name, content, words):
    await learner.learn(heard(COVER[:1]))
    (learner.folder / "learned/default" / name).write_text(content)
    with pytest.raises(TiergateError, match=words):
        learner.served()


async def test_labels_that_were_paid_for_survive_a_round_that_fails(learner, monkeypatch):
    monkeypatch.setattr(lessons, "refit", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await learner.learn(heard(COVER))
    assert len(load_rows(learner.folder / "learned/default").labels()) == 3


def test_a_second_round_does_not_get_a_folder_that_is_in_use(tmp_path):
    with sole_use_of(tmp_path) as first, sole_use_of(tmp_path) as second:
        assert (first, second) == (True, False)
    with sole_use_of(tmp_path) as third:
        assert third
