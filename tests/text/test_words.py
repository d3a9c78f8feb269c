import pytest

from tiergate.text.normalise import normalise
from tiergate.text.words import WordKind, words_of


def found(text, kind):
    return [word.stem for word in words_of(normalise(text)) if word.kind is kind]


@pytest.mark.parametrize(
    ("text", "quantities"),
    [
        ("after twenty-one days", ["21day"]),
        ("two hundred and fifty dollars", ["250$"]),
        ("$1,200 or 1200 USD", ["1200$", "1200$"]),
        ("1.5kg or 1.5 kilos", ["1.5kg", "1.5kg"]),
        ("the second one", ["2th"]),
        ("-5 degrees for 3-5 hours", ["-5degree", "3-5hour"]),
        ("十五天还是一百二十块", ["15day", "120¥"]),
        ("3月5号两点", ["3月", "5号", "2点"]),
        ("问一下三星的万一坏了", []),
    ],
)
def test_a_quantity_has_one_spelling(text, quantities):
    assert found(text, WordKind.NUMBER) == quantities


@pytest.mark.parametrize(
    ("text", "dates"),
    [
        ("may I collect it in May", ["may"]),
        ("next Friday or on Saturdays", ["next_friday", "saturday"]),
        ("下个星期天或明日", ["下周日", "明天"]),
    ],
)
def test_a_date_has_one_spelling(text, dates):
    assert found(text, WordKind.DATE) == dates


@pytest.mark.parametrize(
    ("text", "negations"),
    [("能不能退", 0), ("发货了没有", 0), ("is it free or not", 0), ("收不到", 1), ("I can't", 1)],
)
def test_asking_either_way_is_no_negation(text, negations):
    assert len(found(text, WordKind.NEGATION)) == negations
