"""`tiergate test`, with no broker."""

import json
import shutil

import pytest

from tests.harness import in_background, variables
from tests.provider import WatchedModel
from tiergate.core.errors import TiergateError
from tiergate.policy.catalogue import load_catalogue
from tiergate.sandbox.starter import write_starter
from tiergate.sandbox.upstreams import simulated_upstreams
from tiergate.settings import load_settings

START = '[[conversation]]\nname = "mine"\ncustomer_id = "c1"\n'
CANCEL = "please cancel order 20270102002"


def turn(text, *lines):
    return "\n".join(["[[conversation.turn]]", f'customer = "{text}"', *lines, ""])


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch):
    write_starter(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def only(shop, text):
    shutil.rmtree(shop / "pack/tests")
    (shop / "pack/tests").mkdir()
    (shop / "pack/tests/mine.toml").write_text(text)


@pytest.fixture
def run(in_process):
    def run(options="", env=None):
        result = in_process(f"test {options}", env)
        return result.exit_code, json.loads(result.stdout) if options else result.stdout

    return run


def test_the_sample_packs_conversations_pass(run):
    code, report = run("--json")
    assert (code, report["failures"], report["simulated"]) == (0, [], True)
    assert len(report["conversations"]) >= 10


def test_each_kind_of_expectation_can_fail_and_says_where_and_how(shop, run):
    wrong = 'source = ["large", "human"], intent = "oos", cause = "held", silent = true'
    other_order = '{ tool = "cancel_order", arguments = { order_id = 20270102001 } }'
    turns = [
        turn("how much is shipping", f'expect = {{ {wrong}, has = "¥9", lacks = ["STANDARD"] }}'),
        turn(CANCEL, f"expect.confirm = [{other_order}]", 'expect.calls.tool = "get_account"'),
        turn("yes", "expect.calls = []"),
        turn("thanks"),
    ]
    only(shop, START + "".join(turns))
    code, words = run()
    expected = [
        "1: expected source large or human, got faq",
        "1: expected intent oos, got shipping_fee",
        "1: expected cause held, got none",
        "1: expected an empty reply, got 'Standard",
        "1: expected a reply with '¥9', got 'Standard",
        "1: expected a reply without 'STANDARD', got 'Standard",
        "2: expected calls [get_account()] and no other write, got [get_order(order_id='2027",
        "2: expected confirm [cancel_order(order_id='20270102001')], got [cancel_order(order_id=",
        "3: expected calls [] and no other write, got [cancel_order(order_id='20270102002')]",
    ]
    failures = words.partition("failed:\n")[2].splitlines()
    assert code == 1
    for line, start in zip(failures, expected, strict=True):
        assert line.startswith(f'  pack/tests/mine.toml, "mine", turn {start}')


@pytest.mark.parametrize("asks_first", [True, False])
def test_neither_a_real_write_nor_the_large_model_is_ever_called(shop, asks_first, run):
    yes = [turn("yes")] if asks_first else []
    turns = [
        turn("what is the capital of peru", 'expect.source = "large"'),
        turn("where is my order", 'results.get_order = "not_found"', 'expect.has = "can\'t find"'),
        turn(CANCEL),
        *yes,
        'expect.calls = [{ tool = "cancel_order" }]',
    ]
    only(shop, START + "".join(turns))
    with in_background(simulated_upstreams(WatchedModel(), WatchedModel())) as real:
        env = real.environment() | variables(
            tools__cancel_order__confirm=asks_first,
            models__large__providers__spare__model="spare",
            models__large__providers__spare__base_url=real.model_url("large"),
            models__small__providers__twin__model="twin",
            models__small__providers__twin__base_url=real.model_url("small"),
            models__small__providers__twin__priority=1,
        )
        code, report = run("--json", env=env)
    assert (code, report["failures"], report["simulated"]) == (0, [], False)
    assert real.shop.calls == {"get_order": 1}
    assert real.small.calls and not real.large.calls


def test_a_model_that_is_down_fails_a_turn_that_only_forbids(shop, run):
    only(shop, START + turn("how do I cancel an order?", "expect.calls = []"))
    with in_background(simulated_upstreams()) as real:
        nowhere = variables(models__small__base_url=f"{real.address}/no/such/path")
        code, report = run("--json", env=nowhere)
    (failure,) = report["failures"]
    assert code == 1 and "expected a reply that is not degraded" in failure


def test_every_tenants_pack_is_tested_and_one_with_no_tests_is_named(shop, run):
    only(shop, START + turn("how much is shipping", 'expect.has = "¥8"'))
    for name in ("dear", "bare"):
        shutil.copytree(shop / "pack", shop / name)
    shutil.rmtree(shop / "bare/tests")
    fee = shop / "dear/intents/shipping_fee.toml"
    fee.write_text(fee.read_text().replace("¥8", "¥9"))
    packs = {"a": "pack", "same_as_a": "pack", "b": "dear", "c": "bare"}
    code, report = run("--json", env=variables(tenants={n: {"pack": p} for n, p in packs.items()}))
    assert [each["tenant"] for each in report["conversations"]] == ["a", "b"]
    (failure,) = report["failures"]
    assert code == 1 and failure.startswith('dear/tests/mine.toml, "mine" for b, turn 1')
    assert report["untested"] == ["bare/tests"]


def test_a_pack_with_no_tests_passes_and_has_the_same_version(shop, run):
    (tested,) = load_catalogue(load_settings())
    shutil.rmtree(shop / "pack/tests")
    (bare,) = load_catalogue(load_settings())
    assert tested.version == bare.version
    assert run() == (0, "There are no conversation tests in pack/tests.\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[conversation", "Expected ']]'"),
        ("", "conversation: Field required"),
        (START, "conversation 1: turn: Field required"),
        (START + turn("hi"), "conversation 1: no turn expects anything"),
        (START + turn("hi", "expect.has = []"), "conversation 1: no turn expects anything"),
        (START + turn("hi", 'agent = "hi"'), "conversation 1, turn 1: a turn needs either"),
        (START + turn("hi", 'expect.has = ""'), "turn 1: expect.has.0: "),
        (START + turn("hi", 'expect.source = "smal"'), "turn 1: expect.source.0: Input should"),
        (
            START + turn("hi") + turn("hi", 'expect.sorce = "faq"'),
            "conversation 1, turn 2: unknown key expect.sorce (did you mean source?)",
        ),
        (START + turn("hi", 'expect.intent = "greting"'), "no intent greting (did you mean greet"),
        (START + turn("hi", 'expect.calls.tool = "get_ordr"'), "turn 1: the settings declare no"),
        (
            START + "results.get_ordr = {}\n" + turn("hi", "expect.silent = false"),
            "conversation 1: the settings declare no tool get_ordr",
        ),
        (
            START + turn("hi", 'expect.confirm = { tool = "cancel_order", arguments.order = 1 }'),
            "cancel_order has no parameter order (did you mean order_id?)",
        ),
    ],
)
def test_a_mistake_in_a_file_is_named_with_its_place(shop, text, message, run):
    only(shop, text)
    with pytest.raises(TiergateError, match=r"^pack/tests/mine\.toml: ") as error:
        run()
    assert message in str(error.value)
