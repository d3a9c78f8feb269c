"""`replay`, `shadow` and `gate` on the real broker, with no worker running."""

import asyncio
import json
import shutil
from collections import deque

import pytest

from tests.harness import eventually, variables
from tests.provider import INVENTION, Behaviour
from tests.quirks import altering, refusing
from tiergate.cli import gate
from tiergate.core.events import ReplaySample
from tiergate.kafka.codecs import encode
from tiergate.kafka.topics import ensure_topics
from tiergate.promotion.offline import ENDS_A_RUN, is_a_fault
from tiergate.sandbox.starter import write_starter

FACTS = "Returns are free."


@pytest.fixture
def command(pipeline, in_process, monkeypatch):
    monkeypatch.chdir(pipeline.folder)
    asyncio.run(ensure_topics(pipeline.kafka))

    def command(line, **settings):
        env = pipeline.env | variables(ladder__grant_seconds=10, **settings)
        result = in_process(line, env)
        return result.exit_code, json.loads(result.stdout) if "--json" in line else result.stdout

    return command


def sample(id, answer):
    about = {"id": id, "attempt": "a", "tenant": "shop", "intent": "return_policy"}
    why = {"reason": "low_confidence", "cause": "lane_empty", "received_at": 0}
    seen = {"prompt": f"<facts>{FACTS}</facts>", "history": [], "text": "are returns free"}
    return encode(ReplaySample(answer=answer, **about, **why, **seen))


def audited_calls(pipeline):
    eventually(lambda: len(pipeline.audit("call")) >= pipeline.large.calls)
    return pipeline.audit("call")


def nothing_reached_a_customer(pipeline):
    logs = [pipeline.log(topic).consumer for topic in ("replies", "human", "answers")]
    return not any(log.get_watermark_offsets(each)[1] for log in logs for each in log.assignment())


def test_replay_counts_the_worse_resumes_and_keeps_to_the_offline_lane(pipeline, command):
    answers = [FACTS, FACTS + INVENTION, "They cost nothing.", FACTS, FACTS, FACTS]
    values = [sample(str(number), answer) for number, answer in enumerate(answers)]
    for value in [*values[:2], b"junk", *values[1:]]:
        pipeline.producer.produce(pipeline.topic("replay"), value, partition=0)
    pipeline.producer.flush()

    code, first = command("replay --limit 2 --json", budget__offline__daily=7)
    assert (code, first["replayed"], first["waiting"], first["premium_calls"]) == (0, 2, 6, 3)
    assert [(each["id"], each["reference"]) for each in first["worse_answers"]] == [("1", FACTS)]

    pipeline.behave(large=Behaviour(quirks=deque([refusing(401)])))
    code, refused = command("replay --json")
    assert (code, refused["stopped"], refused["skipped"]) == (1, "misconfigured", 2)

    pipeline.behave(large=Behaviour(quirks=deque([altering({"content": "They are."})])))
    # These settings ask for a larger lane, but only a worker may put a budget in force.
    code, rest = command("replay --json", budget__revision=2)
    assert (code, rest["stopped"], rest["waiting"]) == (0, "lane_empty", 1)
    assert (rest["worse"]["count"], rest["worse"]["of"]) == (0, 2)
    assert [each["reason"] for each in audited_calls(pipeline)] == ["replay"] * 7
    assert pipeline.large.calls == 7 and nothing_reached_a_customer(pipeline)
    assert "Stopped: lane_empty" in command("replay")[1]
    assert command("budget --json")[1]["lanes"]["offline"]["left"] == 0
    assert "no monthly ceiling" in command("budget")[1]


def test_shadow_samples_real_traffic_and_never_writes(pipeline, command):
    wishes = ["cancel order 20270102002", "where is my order", "what is your return policy"]
    for text in [*wishes * 3, "运费多少", "我要投诉"]:
        pipeline.send(text, customer_id="c1")
    pipeline.publish(b"junk")
    pipeline.producer.flush()
    write = {"function": {"name": "cancel_order", "arguments": '{"order_id": "20270102002"}'}}
    insisting = deque([altering({"tool_calls": [write]}), None] * 3)
    pipeline.behave(small=Behaviour(wrong=1, quirks=insisting))

    one_at_a_time = {"models__small__max_in_flight": 1}
    code, report = command("shadow --model next --json", **one_at_a_time)
    assert (code, report["passed"], report["candidate"]) == (1, False, "next")
    assert sorted(each["text"] for each in report["disagreements"]) == sorted(wishes)
    assert (report["agreement"]["share"], report["caught"]["share"]) == (0, 1)
    assert {body["model"] for body in pipeline.small.received} == {"next"}
    assert set(pipeline.shop.calls) == {"get_order"} and nothing_reached_a_customer(pipeline)
    calls = audited_calls(pipeline)
    assert [each["reason"] for each in calls] == ["shadow"] * pipeline.large.calls != []

    # A judge that is the large model draws on the offline lane too. Three are too few to pass.
    pipeline.behave()
    code, words = command("shadow", confidence__signals=["judge"])
    assert code == 1 and "3 answers do not show" in words
    assert {each["lane"] for each in audited_calls(pipeline)} == {"offline"}


def test_the_gate_passes_only_when_all_its_parts_do(pipeline, command, monkeypatch):
    monkeypatch.setattr(gate, "FULL_RUN", 500)
    code, report = command("gate --json")
    assert (code, report["simulation"]["passed"], report["shadow"]) == (1, True, None)
    assert "set budget.bill_per_month" in report["failures"][0]

    settings_file = write_starter(pipeline.folder / "capped", with_spend_caps=True)
    settings_file.replace(pipeline.folder / "tiergate.toml")
    code, report = command("gate --json", gate__max_monthly_spend=1)
    assert report["tests"]["passed"] and report["tests"]["conversations"]
    assert (code, report["passed"], report["shadow"], pipeline.large.calls) == (1, False, None, 0)

    people = pipeline.folder / "pack/tests/people.toml"
    people.write_text(people.read_text().replace('"ask_for_human"', '"greeting"'))
    code, report = command("gate --json")
    assert (code, report["simulation"]["passed"], report["shadow"]) == (1, True, None)
    (failure,) = report["failures"]
    assert failure.startswith("test: pack/tests/people.toml") and not pipeline.large.calls

    shutil.rmtree(people.parent)
    code, report = command("gate --samples 40 --seed 0 --json", budget__offline__daily=45)
    assert (code, report["passed"], report["shadow"]["agreement"]["count"]) == (0, True, 40)

    code, words = command("gate --samples 40")
    assert (
        code == 1
        and "The simulation passed" in words
        and "lane_empty, by budget.offline.daily" in words
    )
    assert "There are no conversation tests in pack/tests" in words
    assert pipeline.large.calls == 45


@pytest.mark.parametrize("cause", sorted(ENDS_A_RUN))
def test_a_run_that_a_lane_or_a_ceiling_stops_has_not_failed(cause):
    assert is_a_fault(cause) == ("lane" not in cause and "ceiling" not in cause)
