"""Routes of model-written messages, through the engine with the real classifier."""

import math
import re
from functools import partial

import pytest

from tests.engine.rig import Rig, catalogue, policy, sample_settings
from tiergate.core.events import Turn
from tiergate.core.message import Message
from tiergate.policy.pack import load_pack
from tiergate.routing.classifier import Prediction
from tiergate.routing.configured import configured_routers
from tiergate.routing.router import Router, route_all
from tiergate.sandbox.starter import write_starter
from tiergate.sandbox.traffic import SaleMix
from tiergate.text.normalise import normalise

TRACKING = ["where is my order", "It is in Wuhan."]
CANCELLING = ["cancel order 20270102001", "Shall I cancel it?"]


@pytest.fixture(scope="module")
def routers(encoder):
    return configured_routers(sample_settings(), catalogue(), encoder)


@pytest.fixture
def rig(routers):
    return Rig(find_routes=partial(route_all, routers))


def turns(texts):
    """They alternate, and the last is ours."""
    roles = ["user", "assistant"] * len(texts)
    return [Turn(role, text) for role, text in zip(roles[-len(texts) :], texts, strict=False)]


def say(rig, text, after=(), **fields):
    rig.ask(text=text, history=turns(after), **fields)
    return rig.answer.tier, rig.answer.intent


def route(routers, text, after=(), topic=None):
    fields = {"tenant": "shop", "id": "1", "language": "en", "topic": topic}
    message = Message(text=text, question=normalise(text), history=turns(after), **fields)
    return route_all(routers, math.inf, [(message, policy())])[0]


def facts_shown(rig):
    return re.findall("<facts>(.*?)</facts>", rig.shown[-1][0]["content"])


@pytest.mark.parametrize(
    ("text", "intent"),
    [
        ("Do you issue invoices?", "invoice"),
        ("sorry, which couriers can deliver a kettle? thanks", "delivery_options"),
        ("老板，买耳机能用支付宝付吗", "payment_methods"),
    ],
)
def test_a_general_question_gets_its_template(rig, text, intent):
    assert say(rig, text) == ("faq", intent)
    assert rig.shown == []


@pytest.mark.parametrize(
    ("text", "intent", "language"),
    [
        ("The tax number on my invoice is wrong", "invoice", "en"),
        ("I can see the invoice now", "invoice", "en"),
        ("the name on the invoice needs correcting", "invoice", "en"),
        ("how do I delete my review", "leave_review", "en"),
        ("the password reset link doesn't work", "reset_password", "en"),
        ("发票抬头写错了能重开吗", "invoice", "zh"),
        ("注销账号后还能恢复吗", "delete_account", "zh"),
    ],
)
def test_anything_else_on_the_topic_gets_a_model_with_the_facts(rig, text, intent, language):
    assert say(rig, text) == ("small", intent)
    assert facts_shown(rig) == [policy().facts(intent, language)]


def test_a_models_answer_on_a_faq_topic_is_shared(rig):
    for source in ("small", "exact_cache"):
        assert rig.ask(text="how do I delete my review")[0] == source


@pytest.mark.parametrize(
    ("after", "text", "intent"),
    [
        ([], "hello, anyone there?", "greeting"),
        (TRACKING, "great, thanks very much, bye", "thanks"),
        (["where is my order", "In Wuhan. Anything else?"], "no", "thanks"),
        (["快递到哪了", "在武汉，请问还有别的可以帮您吗？"], "暂时没有了", "thanks"),
    ],
)
def test_a_courtesy_gets_its_template(rig, after, text, intent):
    assert say(rig, text, after) == ("faq", intent)


@pytest.mark.parametrize(
    ("after", "text"),
    [
        ([], "hi my parcel is late"),
        (TRACKING, "thanks for nothing"),
        (TRACKING, "no"),
        (["where is my order", "In Wuhan. Anything else?"], "yes thanks"),
        ([], "谢谢，到账会有短信吗"),
    ],
)
def test_a_courtesy_with_more_in_it_is_none(rig, after, text):
    assert say(rig, text, after)[0] != "faq"


@pytest.mark.parametrize(
    ("after", "text", "intent"),
    [
        (CANCELLING, "yes thanks", "cancel_order"),
        (CANCELLING, "ok thanks", "cancel_order"),
        (["取消订单20270102001", "需要我现在取消吗？"], "好的谢谢", "cancel_order"),
        (["where is my refund", "Where should the refund go?"], "paypal", "refund_status"),
        (
            ["where is my refund", "Where should it go?", "paypal", "Under which email?"],
            "the same as my login",
            "refund_status",
        ),
        (["我要改地址", "请问新地址是什么？"], "北京市海淀区中关村大街1号", "change_address"),
        (["where is my refund", "Where should it go?"], "my account balance", "refund_status"),
        (TRACKING, "how long will that take?", "track_order"),
        (TRACKING, "which courier is it with", "track_order"),
    ],
)
def test_a_reply_or_a_follow_up_keeps_the_topic_and_its_tools(rig, after, text, intent):
    assert say(rig, text, after) == ("small", intent)
    assert "get_order" in rig.offered


def test_a_follow_up_keeps_the_large_tier_unless_it_is_a_fragment(rig):
    after = ["my kettle arrived broken", "Sorry. You can have a replacement."]
    assert say(rig, "how long would that take", after) == ("large", "faulty_item")
    assert say(rig, "ok", after) == ("small", "faulty_item")


def test_a_remembered_topic_outranks_what_the_history_looks_like(routers):
    assert route(routers, "paypal", ["hmm", "Where to?"], "refund_status").intent == "refund_status"


def test_a_customer_may_change_the_subject_instead_of_replying(routers):
    found = route(routers, "actually I want to cancel my order", [TRACKING[0], "Which order?"])
    assert (found.intent, found.also) == ("cancel_order", ("track_order",))


@pytest.mark.parametrize("after", [[], ["Hi! How can I help?"], TRACKING])
def test_a_new_question_unlike_any_goes_to_the_large_tier_with_the_nearest(routers, after):
    found = route(routers, "what is the capital of Peru and who lives there", after)
    assert (found.tier, found.intent) == ("large", None)
    assert found.also


class Torn:
    """A classifier that cannot tell coupons from one other intent."""

    threshold, gate = 2 / 3, 0.8

    def __init__(self, other, confidence=0.5):
        self.other, self.confidence, self.ran_the_transformer = other, confidence, False

    def classify(self, texts, shed):
        torn = Prediction(
            "coupons", self.confidence, False, self.other, 0.4, False, wants_transformer=True
        )
        return [torn] * len(texts)

    def second_step(self, texts):
        self.ran_the_transformer = True
        return self.classify(texts, shed=False)


@pytest.mark.parametrize(
    ("other", "tier", "intent", "also"),
    [
        ("warranty", "small", "coupons", ("warranty",)),
        ("faulty_item", "large", None, ("coupons", "faulty_item")),
    ],
)
def test_doubt_within_a_tier_needs_no_premium_call_nor_the_transformer(other, tier, intent, also):
    classifier = Torn(other)
    found = route({policy(): Router(classifier)}, "about the voucher for my repair")
    assert (found.tier, found.intent, found.also) == (tier, intent, also)
    assert classifier.ran_the_transformer == (tier == "large")


@pytest.mark.parametrize(
    ("other", "after", "runs"),
    [("faulty_item", (), True), ("faulty_item", TRACKING, False), ("complaint", TRACKING, True)],
)
def test_an_unsure_later_turn_has_the_transformer_only_if_it_may_be_sensitive(other, after, runs):
    classifier = Torn(other, confidence=0.4)
    route(
        {policy(): Router(classifier)}, "about the voucher", after, "track_order" if after else None
    )
    assert classifier.ran_the_transformer == runs


@pytest.mark.parametrize("after", [(), TRACKING])
@pytest.mark.parametrize(
    ("text", "runs"),
    [
        ("I sent it back in May and the refund request just sits there", True),
        ("东西早就寄回去了我的钱到底在谁那里", True),
        ("退款多久到", False),
        ("I would like the voucher for the charger that was repaired", False),
    ],
)
def test_an_unsure_story_about_money_has_the_transformer_with_no_sensitive_hint(text, runs, after):
    classifier = Torn("warranty")
    route({policy(): Router(classifier)}, text, after, "track_order" if after else None)
    assert classifier.ran_the_transformer == runs


@pytest.mark.parametrize(
    ("text", "language", "intents"),
    [
        ("包邮吗？多久能送到？怎么开发票？", "zh", "shipping_fee delivery_time invoice"),
        ("怎么注销账号，另外支持哪些付款方式", "zh", "delete_account payment_methods"),
        ("when do you ship and how can I pay", "en", "dispatch_time payment_methods"),
        ("My lamp arrived smashed. How do I get an invoice?", "en", "faulty_item invoice"),
    ],
)
def test_one_model_call_has_the_facts_of_every_question(rig, text, language, intents):
    say(rig, text)
    assert len(rig.shown) == 1
    assert set(facts_shown(rig)) == {policy().facts(name, language) for name in intents.split()}


@pytest.mark.parametrize(
    "text",
    [
        "I'm not going to sue you, I just want to know where my order is",
        "I wasn't charged twice after all, but where is my parcel",
        "I don't need a human, what does delivery cost",
        "I have no complaints, when do you ship?",
        'My friend said "I will complain" but I only want to know the shipping fee',
        "do your gift cards come with fraud protection",
        "先不用转人工，快递到哪了",
        "我不是来投诉的，想问下怎么开发票",
        "没有重复扣款，快递到哪了",
        "特价商品不给退吗",
        "如果商家不同意退货怎么办",
    ],
)
def test_a_sensitive_word_that_is_only_mentioned_calls_no_person(rig, text):
    assert say(rig, text)[0] != "human"


@pytest.mark.parametrize(
    "text",
    [
        "几点发货？上次的退款一直不给，你们是骗子吧",
        "When do you ship? You kept my last refund, you thieves",
        "the seller refuses to refund me",
        "鞋子开胶了，店家不给换",
        "怎么还不转人工",
        "能不能转人工",
        "再不发货我就投诉",
        "我要“投诉”",
        "I don't want to talk to a bot",
        "I'm not happy and I want to complain",
        "not a complaint, but I was charged twice",
    ],
)
def test_a_real_dispute_or_demand_reaches_a_person(rig, text):
    assert say(rig, text)[0] == "human"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rengong kefu", ("human", "ask_for_human")),
        ("wo yao tou su", ("human", "complaint")),
        ("fapiao zenme kai", ("small", "invoice")),
        ("我的kuaidi到哪了", ("small", "track_order")),
    ],
)
def test_pinyin_is_read_by_the_packs_own_words(rig, text, expected):
    assert say(rig, text) == expected


def test_no_english_of_the_sale_mix_is_taken_for_pinyin(routers):
    pinyin, mix = routers[policy()].wordings(policy().pack).pinyin, SaleMix()
    questions = {normalise(mix.request()[0].text) for _ in range(500)}
    assert [each for each in questions if pinyin.in_characters(each) != each] == []


def test_a_long_message_has_a_bounded_number_of_texts_classified(routers, monkeypatch):
    classifier, seen = routers[policy()].classifier, set()
    classify = classifier.classify
    monkeypatch.setattr(
        classifier, "classify", lambda texts, **how: seen.update(texts) or classify(texts, **how)
    )
    clauses = [f"can i have item {number}?" for number in range(300)]
    route(routers, " ".join(clauses), clauses)
    assert 1 < len(seen) <= 13


def test_courtesies_are_found_by_their_examples_or_declared(tmp_path):
    write_starter(tmp_path)
    file = tmp_path / "pack" / "intents" / "about_assistant.toml"
    file.write_text('courtesy = "greeting"\n' + file.read_text())
    pack = load_pack(tmp_path / "pack")
    assert set(filter(pack.is_courtesy, pack.intents)) == {"greeting", "thanks", "about_assistant"}
