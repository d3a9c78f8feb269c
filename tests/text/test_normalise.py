import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiergate.text.normalise import normalise

AWKWARD = [
    *" ,.-~/'\"#@_!?:=$%+^*，。、’²½１\u200b\u0301\n😊👍呀啊亲请问不没十五吗父中請a15Iİ",
    *["请问", "你好", "在吗", "一下", "不要", "谢谢", "hi", "hello", "there", "please", "how"],
]
messages = st.lists(st.sampled_from(AWKWARD), max_size=12).map("".join) | st.text(max_size=20)


@pytest.mark.parametrize(
    ("typed", "normal"),
    [
        (" 运费多少呀~ ", "运费多少"),
        ("請問運費多少？", "运费多少"),
        ("满９９包邮吗", "满99包邮吗"),
        ("亲，几点发货啊！！", "几点发货"),
        ("你好请问一下运费多少😊", "运费多少"),
        ("有货吗亲", "有货吗"),
        ("运费\u200b多少", "运费多少"),
        ("iPhone 15 Pro Max 有货吗", "iphone 15 pro max有货吗"),
        ("What’s  your\nRETURN policy??", "whats your return policy"),
        ("Hi, please don't cancel order #123.", "dont cancel order 123"),
        ("cafe\u0301", "café"),
        ("你好呀！", "你好"),
        ("亲，在吗？", "在吗"),
        ("Hi!", "hi"),
        ("hello there", "hello there"),
        ("Thanks!", "thanks"),
        ("好的，谢谢", "好的谢谢"),
        ("？！…", ""),
    ],
)
def test_typing_and_courtesy_are_dropped(typed, normal):
    assert normalise(typed) == normal


@pytest.mark.parametrize(
    "text", ["父亲节有活动吗", "亲子装有吗", "申请问题", "你好像发错了", "hello kitty bag", "酒吧"]
)
def test_a_filler_inside_a_word_stays(text):
    assert normalise(text) == text


@pytest.mark.parametrize(
    "spellings",
    [
        ["1.5", "15", "1 5", "1/5", "1-5", "1:5", "1,5", "1*5"],
        ["5", "-5", ".5", "$5", "¥5", "5%", "<5", ">5", "5+", "5'", '5"', "-$5", "5‰"],
        ["1, 2", "12", "1 - 2"],
        ["1啊2", "12"],
        ["10²", "102"],
        ["1½", "11/2"],
        ["C++", "C", "C#", "C-"],
        ["要退货", "不要退货", "不，要退货", "不要，退货"],
        ["十、五", "十五"],
        ["发货了吗", "发货了"],
        ["a.b@example.com", "a-b@example.com", "a_b@example.com"],
        ["any 🍎 left", "any 🍌 left"],
    ],
)
def test_different_questions_stay_apart(spellings):
    assert len({normalise(text) for text in spellings}) == len(spellings)


@settings(max_examples=600)
@given(messages)
def test_normalising_twice_changes_nothing(text):
    once = normalise(text)
    assert normalise(once) == once
    assert once == " ".join(once.split())


@given(st.lists(st.integers(0, 999), min_size=1, max_size=4), st.sampled_from([", ", "、", " "]))
def test_a_list_of_numbers_keeps_its_members(numbers, separator):
    assert normalise(separator.join(map(str, numbers))).split() == [str(n) for n in numbers]


def test_half_a_surrogate_pair_does_not_reach_the_key():
    assert normalise("运费\ud83d多少").encode() == "运费多少".encode()


def test_no_character_multiplies_the_work_of_later_steps():
    assert len(normalise("\ufdfa" * 100)) == 100
