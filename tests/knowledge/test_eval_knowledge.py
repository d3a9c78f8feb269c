import json

import pytest
from typer.testing import CliRunner

from tiergate.cli.main import app
from tiergate.routing import configured

DOCUMENTS = "id,text\nwrap,Gift wrapping costs six yuan.\n7,Descale a kettle with citric acid.\n"
QUESTIONS = [
    {"text": "gift wrapping cost?", "documents": ["wrap"]},
    {"text": "how?", "history": [{"role": "user", "text": "descale a kettle"}], "documents": [7]},
    {"text": "citric acid in a kettle", "documents": ["wrap"]},
    {"text": "where is my order", "documents": []},
]


@pytest.fixture
def run(tmp_path, encoder, cache, monkeypatch):
    monkeypatch.setattr(configured, "configured_encoder", lambda _: encoder)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "documents.csv").write_text(DOCUMENTS)

    def evaluate(name, questions, *options, documents="documents.csv"):
        (tmp_path / name).write_text(questions)
        command = ["eval", "knowledge", "--documents", documents, "--questions", name, *options]
        return CliRunner().invoke(app, command)

    return evaluate


def test_hits_and_refusals_are_counted(run):
    report = json.loads(run("q.json", json.dumps(QUESTIONS), "--json").stdout)
    assert report["hit_at_1"] == report["hit_at_3"] == pytest.approx(2 / 3)
    assert report["unanswerable_refused"] == 1
    assert "wanted wrap; found documents.csv#7" in run("q.json", json.dumps(QUESTIONS)).stdout


@pytest.mark.parametrize("name", ["gifts", "gifts.md", "gifts.md#wrap", "x; gifts", "['gifts']"])
def test_a_folders_page_is_named_by_its_file_or_its_section(run, folder, name):
    (folder / "gifts.md").write_text("# Gifts\n## Wrap\nSix yuan.")
    questions = f"text,documents\ngift wrap,{name}\nok,\n"
    report = json.loads(run("q.csv", questions, "--json", documents=str(folder)).stdout)
    assert (report["hit_at_1"], report["unanswerable"]) == (1, 1)


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ({"text": "a", "documents": ["nowhere"]}, "such as 'nowhere'"),
        ({"text": "a", "documents": [7], "history": ["hi"]}, "line 1: 'history' must be a list"),
        ({"text": "a", "answer": "b"}, "no question has 'documents'"),
    ],
)
def test_bad_questions_are_named(run, question, cause):
    assert cause in str(run("q.jsonl", json.dumps(question)).exception)
