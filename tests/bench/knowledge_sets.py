"""Libraries and questions for the retrieval benchmark, made from public data sets.

The sample shop's pages and questions are model-written.
"""

import html
import json
import random
import re
import tomllib
from pathlib import Path

from tiergate.core.events import Turn
from tiergate.knowledge.evaluation import JudgedQuestion
from tiergate.knowledge.folder import page_files
from tiergate.knowledge.library import Search
from tiergate.knowledge.pages import entries_of
from tiergate.text.language import language_of

SAMPLE_PAGES = Path(__file__).parents[2] / "streams/tiergate/sandbox/pack/knowledge"
BOILERPLATE = [
    "Home | Products | Pricing | Support | Contact us | Sign in",
    "We use cookies to improve your experience. Accept all. Manage your privacy settings.",
    "Was this article helpful? Yes No. Share on social media. Print this page. Back to top",
    "Subscribe to our newsletter for news, offers and information about our services.",
    "首页 | 产品 | 帮助中心 | 联系我们 | 登录 注册 版权所有 隐私政策 返回顶部",
]


def lines_of(path):
    # `splitlines` would also split at a U+2028 inside a JSON string.
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def questions_of(folder, renamed=None):
    return [
        JudgedQuestion(
            query_of(row["text"], row["history"]),
            frozenset(renamed[name] if renamed else name for name in row["documents"]),
        )
        for row in lines_of(folder / "questions.jsonl")
    ]


def query_of(text, history=()):
    return Search(text, [Turn(turn["role"], turn["text"]) for turn in history], language_of(text))


def sample_questions():
    lines = Path(__file__).with_name("knowledge_questions.tsv").read_text().splitlines()[1:]
    rows = (line.partition("\t") for line in lines)
    return [JudgedQuestion(query_of(text), frozenset(source.split())) for text, _, source in rows]


def chat_turns(file):
    """Each customer's turn with the turns before it, as a question that nothing answers."""
    return [
        JudgedQuestion(query_of(turn["text"], chat["turns"][:at]), frozenset())
        for chat in lines_of(file)
        for at, turn in enumerate(chat["turns"])
        if turn["role"] == "user"
    ]


def write_long_pages(folder, target, *, as_html):
    """Joins twelve documents into each page, among boilerplate. The text has no headings."""
    documents, chance = lines_of(folder / "documents.jsonl"), random.Random(1)
    chance.shuffle(documents)
    target.mkdir(parents=True, exist_ok=True)
    renamed = {}
    for start in range(0, len(documents), 12):
        name, parts = f"{start}.{'html' if as_html else 'txt'}", chance.sample(BOILERPLATE, 3)
        for number, document in enumerate(documents[start : start + 12]):
            renamed[document["id"]] = f"{name}#{number}" if as_html else name
            if as_html:
                text = html.escape(document["text"]).replace("\n", "<p>")
                parts.append(f"<h2>{number}</h2><p>{text}<div>{chance.choice(BOILERPLATE)}</div>")
            else:
                parts += [document["text"], chance.choice(BOILERPLATE)]
        (target / name).write_text("\n\n".join(parts))
    return questions_of(folder, renamed)


def write_small_library(folder, target, seed):
    """Twelve questions' documents. Of the other questions, twelve whose documents are left out."""
    questions = [question for question in questions_of(folder) if question.documents]
    questions = random.Random(seed).sample(questions, 24)
    names = {name for question in questions[:12] for name in question.documents}
    rows = [row for row in lines_of(folder / "documents.jsonl") if row["id"] in names]
    target.write_text("\n".join(map(json.dumps, rows)))
    return [JudgedQuestion(query, documents & names) for query, documents in questions]


def after_another_topic(questions, answers):
    """The questions that open a conversation, each put after an exchange on something else.

    `answers` has the text of each document, whose start stands for the assistant's reply.
    """
    chance, moved = random.Random(2), []
    answerable = [question for question in questions if question.documents]
    for query, documents in (question for question in questions if not question.query.history):
        others = [q for q in answerable if not q.documents & documents]
        other = chance.choice([q for q in others if q.query.language == query.language] or others)
        reply = answers[min(other.documents)][:400]
        history = [Turn("user", other.query.text), Turn("assistant", reply)]
        moved.append(JudgedQuestion(query._replace(history=history), documents))
    return moved


def sample_texts():
    entries = (entry for file in page_files(SAMPLE_PAGES) for entry in entries_of(file))
    return {entry.passage.source: entry.passage.text for entry in entries}


def write_shuffled_pages(folders, target, passages):
    """Pages of 20 sections, each of five sentences that are drawn from one set's documents."""
    pools, chance = [], random.Random(3)
    for folder in folders:
        text = " ".join(row["text"] for row in lines_of(folder / "documents.jsonl"))
        sentences = re.split(r"(?<=[.。])", " ".join(re.sub(r"[<`#]", " ", text).split()))
        pools.append([each for each in sentences if 40 < len(each.encode()) < 300])
    target.mkdir(parents=True, exist_ok=True)
    for page in range(passages // 20):
        sections = (chance.choices(pools[page % len(pools)], k=6) for _ in range(20))
        text = "\n\n".join(f"## {first[:25]}\n\n{''.join(rest)}" for first, *rest in sections)
        (target / f"{page}.md").write_text(text)


def write_intents_as_pages(target, language):
    """A page for each sample intent's answer, under its first example. The others are questions.

    They share few words with their pages, and many could as well be answered by a neighbour.
    """
    target.mkdir(parents=True, exist_ok=True)
    questions = []
    for file in sorted((SAMPLE_PAGES.parent / "intents").glob("*.toml")):
        intent = tomllib.loads(file.read_text())
        if "answer" in intent and file.stem not in ("greeting", "thanks"):
            title, *examples = intent["examples"][language].strip().splitlines()
            (target / f"{file.stem}.md").write_text(f"# {title}\n{intent['answer'][language]}")
            questions += [
                JudgedQuestion(query_of(text), frozenset([file.stem])) for text in examples
            ]
    return questions
