import io
import json

import pytest
from openpyxl import Workbook

from tiergate.core.errors import TiergateError
from tiergate.core.passage import Passage

BODY = "<p>Six yuan.</p><!-- ask Li -->"


def workbook(*rows):
    book, file = Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def public_and_not(question, answer, public, *closed):
    """One public row, then one row for each way of not being public."""
    first = {"id": 1, question: "Gift wrap?", answer: BODY, **public}
    return [first, *({**first, question: "Secret", **fields} for fields in closed)]


ZENDESK = public_and_not(
    "title",
    "body",
    {"draft": False, "user_segment_id": None},
    {"draft": True},
    {"user_segment_id": 7},
)
FRESHDESK = public_and_not(
    "title", "description", {"status": 2}, {"status": 1}, {"folder_visibility": 3}
)
INTERCOM = public_and_not(
    "title", "body", {"description": "A summary", "state": "published"}, {"state": "draft"}
)
HELP_SCOUT = public_and_not("name", "text", {"status": "published"}, {"status": "notpublished"})
EXPORTS = {
    "zendesk.json": json.dumps({"articles": ZENDESK, "count": 3}, indent=1),
    "freshdesk.json": json.dumps(FRESHDESK),
    "intercom.json": json.dumps({"type": "list", "data": INTERCOM}),
    "helpscout.json": json.dumps({"articles": {"items": HELP_SCOUT}}),
    "one.json": json.dumps({"article": ZENDESK[0]}, indent=1),
    "lines.jsonl": "\n".join(map(json.dumps, ZENDESK)),
    "a.csv": "FAQ\n\nArticle Title;Article Body;Internal\nGift wrap?;Six yuan.;no\nS;x;YES\n",
    "escaped.csv": "Question,Answer\nGift wrap?,&lt;p&gt;Six yuan.&lt;/p&gt;\n",
    "frame.csv": "title,description,status\nGift wrap?,Six yuan.,2.0\nS,x,1.0\n",
    "picture.csv": f"title,body\nGift wrap?,{BODY}<img src='data:{'A' * 200_000}'>\n",
    "empty.csv": "Question,Answer\nGift wrap?,Six yuan.\nUnanswered,\n",
    "a.xlsx": workbook(
        ["*标准问题（必填）", "答案", "状态"], ["Gift wrap?", BODY, "已启用"], ["S", "x", "停用"]
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_only_the_public_rows_of_an_export_are_read(read, name):
    assert read(name, EXPORTS[name]) == [Passage(f"{name}#gift-wrap", "Gift wrap?", "Six yuan.")]


def test_a_long_answer_is_split_by_its_own_headings(read):
    passages = read("a.csv", "title,body\nGifts,<h2>Wrap</h2><p>Six.</p><h2>Cards</h2><p>Free.</p>")
    assert [(each.source, each.heading) for each in passages] == [
        ("a.csv#gifts/wrap", "Gifts > Wrap"),
        ("a.csv#gifts/cards", "Gifts > Cards"),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("question,answer,status\nA,B,maybe\n", "line 2: 'status' is 'maybe'"),
        ("frage,antwort\nX,Y\n", "expected a header with question, answer; found 'frage"),
        ("id,frage,answer\n1,A,B\n", "expected a question and an answer"),
    ],
)
def test_a_table_that_cannot_be_understood_is_refused(read, content, cause):
    with pytest.raises(TiergateError, match=f"a.csv.*{cause}"):
        read("a.csv", content)
