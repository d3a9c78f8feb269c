from tiergate.routing import discovery
from tiergate.routing.discovery import discover_intents

PASSWORD = [
    "I forgot my password",
    "I have forgotten my password",
    "I lost my password",
    "can't remember my password",
    "我忘记密码了",
]
GIFT_WRAP = ["can you gift wrap it", "could you gift wrap this", "can I have it gift wrapped"]
STRAYS = ["who won the match", "长江有多长", "???"]


def test_topics_are_found_across_languages_and_strays_are_left(encoder):
    texts = [*STRAYS, *GIFT_WRAP, *PASSWORD, "i forgot my PASSWORD!"]
    password, gift_wrap = discover_intents(texts, encoder, similarity=0.6, min_size=3)
    assert (password.messages, set(password.wordings)) == (6, set(PASSWORD))
    assert set(gift_wrap.wordings) == set(GIFT_WRAP)


def test_messages_past_the_clustered_sample_join_their_groups(encoder, monkeypatch):
    monkeypatch.setattr(discovery, "MAX_CLUSTERED", 8)
    found = discover_intents([*STRAYS, *GIFT_WRAP, *PASSWORD], encoder, 0.6, 3)
    assert [set(candidate.wordings) for candidate in found] == [set(PASSWORD), set(GIFT_WRAP)]


def test_nothing_or_one_wording_is_no_error(encoder):
    assert discover_intents([], encoder, 0.6, 1) == discover_intents(["?"], encoder, 0.6, 1) == []
    assert discover_intents(["gift wrap"] * 2, encoder, 0.6, 2) == [(2, ["gift wrap"])]
