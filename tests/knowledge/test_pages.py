import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiergate.core.errors import TiergateError
from tiergate.core.passage import Passage
from tiergate.knowledge.splitting import MAX_PASSAGE_BYTES, parts_of


def texts(passages):
    return [passage.text for passage in passages]


def test_a_page_is_split_by_its_headings_and_carries_their_path(read):
    page = "# Returns\nIntro.\n## Sale items\nSame.\n### Shoes\nBoxed.\n## Shoes\nClean."
    assert read("returns.md", page) == [
        Passage("returns.md", "Returns", "Intro."),
        Passage("returns.md#sale-items", "Returns > Sale items", "Same."),
        Passage("returns.md#shoes", "Returns > Sale items > Shoes", "Boxed."),
        Passage("returns.md#shoes-2", "Returns > Shoes", "Clean."),
    ]


@pytest.mark.parametrize(
    ("name", "page"),
    [
        ("a.md", "---\ntitle: 'Gifts'\n---\n## Wrap\nSix yuan."),
        ("a.md", "\ufeff# Gifts\r\n\r\n**Wrap**\r\n\r\nSix yuan."),
        ("a.md", "# Gifts\n\n##Wrap\nSix yuan."),
        ("a.md", "# Gifts\n\n##\xa0Wrap\nSix yuan."),
        ("a.txt", "Gifts\n\nWrap\n----\nSix yuan."),
        ("a.txt", "Gifts\n\nWrap\nSix yuan."),
        ("a.txt", "Gifts\n\nQ: Wrap\nSix yuan."),
        ("a.html", "<title>Gifts</title><details><summary>Wrap</summary>Six yuan.</details>"),
        ("a.html", "<h1>Gifts</h1><h2 id=menu>Wrap<a class=headerlink>¶</a></h2>Six yuan."),
        ("a.html", "<h1>Gifts</h1><button aria-controls=x>Wrap</button><p id=x hidden>Six yuan."),
        ("a.html", "<header><h1>Gifts</h1></header><main><h2>Wrap</h2>Six yuan.</main>"),
    ],
)
def test_headings_as_people_write_them(read, name, page):
    assert read(name, page) == [Passage(f"{name}#wrap", "Gifts > Wrap", "Six yuan.")]


@pytest.mark.parametrize(
    "clutter",
    [
        "<nav>X</nav>",
        "<header><a>X</a></header>",
        "<footer>X</footer>",
        "<script>X</script>",
        "<!-- X -->",
        "<p hidden>X</p>",
        "<div style='DISPLAY: none'><p style='opacity:0'>X</p></div>",
        "<span style='font-size:0px'>X</span>",
        "<style>/* a */ .note, #b { display: none }</style><p class=note>X</p>",
        "<div class='cookie-banner'>X</div>",
        "<section id=comments>X</section>",
        "<ul><li><a href=/a>X</a><li><a href=/b>Y</a><li><a href=#c>Z</a></ul>",
        "<del>X</del>",
        "\U000e0058\u200b",
    ],
)
@pytest.mark.parametrize("name", ["a.html", "a.md"])
def test_what_is_not_the_article_is_dropped(read, name, clutter):
    assert texts(read(name, f"<p>Six yuan.</p>\n\n{clutter}")) == ["Six yuan."]


@pytest.mark.parametrize(
    "page",
    [
        "<style>@media print { p { display: none } }</style><p>Six yuan.",
        "<p style='font-size:0.9em; opacity: 0.8'>Six yuan.",
        "<body class=sidebar><form><p>Six <b>yu</b>an.",
        "<div class='hidden md:block'>Six yuan.</div>",
        "<main></main><p>Six yuan.",
    ],
)
def test_text_that_a_reader_sees_is_kept(read, page):
    assert texts(read("a.html", page)) == ["Six yuan."]


def test_tables_lists_and_links_stay_readable(read):
    page = """<table><tr><th>Way<th>Zone<th>Fee<tr><td rowspan=2>Post<td>A<td>8<tr><td>B<td>9
        </table><ol start=2><li>Pack<ul><li>well</ul><li><a href="https://example.com/x">Send</a>"""
    assert texts(read("a.html", page))[0].split("\n") == [
        "Way: Post | Zone: A | Fee: 8",
        "Way: Post | Zone: B | Fee: 9",
        "2. Pack",
        "  - well",
        "3. Send (https://example.com/x)",
    ]


def test_a_placeholder_in_angle_brackets_is_text(read):
    assert texts(read("a.md", "Send STOP <order number> to us.")) == [
        "Send STOP <order number> to us."
    ]


def test_a_notice_in_bold_with_nothing_under_it_is_kept(read):
    assert texts(read("a.md", "# Hours\n\n**Closed on 1 May**")) == ["Closed on 1 May"]


def test_an_anchor_is_the_same_however_its_accents_were_typed(read):
    assert read("a.md", "# A\n## Cafe\u0301s\nOpen.")[0].source == "a.md#cafés"


def test_a_comment_in_fenced_code_is_no_heading(read):
    assert texts(read("a.txt", "Run this:\n```\n# twice\nreset\n```")) == [
        "Run this:\n# twice\nreset"
    ]


def test_a_draft_is_not_read(read):
    assert read("a.md", "---\ndraft: true\n---\nSoon.") == []


def test_html_is_read_in_the_encoding_that_it_declares(read):
    assert texts(read("a.html", "<meta charset=gbk><p>礼品包装".encode("gbk"))) == ["礼品包装"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.md", "礼品包装".encode("gbk"), "UTF-8"),
        ("a.html", "<p>礼品包装".encode("gbk"), "UTF-8"),
        ("a.txt", "wrap".encode("utf-16-le"), "UTF-8"),
        ("a.html", b"<div>" * 5000 + b"x", "nested too deeply"),
    ],
    ids=["md", "html", "txt", "nested"],
)
def test_a_broken_page_is_named_with_its_cause(read, name, content, cause):
    with pytest.raises(TiergateError, match=f"{name}.*{cause}"):
        read(name, content)


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "ab ", "字", "好。", "Go. ", "x\n"]), st.integers(1, 900)),
        max_size=6,
    )
)
def test_parts_are_bounded_and_lose_nothing(runs):
    text = "".join(piece * count for piece, count in runs)
    parts = parts_of(text)
    assert all(0 < len(part.encode()) <= MAX_PASSAGE_BYTES for part in parts)
    assert "".join("".join(parts).split()) == "".join(text.split())
