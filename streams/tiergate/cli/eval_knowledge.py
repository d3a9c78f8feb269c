"""`tiergate eval knowledge`: how well the user's own questions find their own documents."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from tiergate.cli.options import DEFAULT_ENCODING, AsJson, Config, FileEncoding, settings_from
from tiergate.core.errors import TiergateError
from tiergate.core.events import Turn

if TYPE_CHECKING:
    from tiergate.knowledge.evaluation import JudgedQuestion, RetrievalScores
    from tiergate.knowledge.library import Library

_MISSES_SHOWN = 10


def eval_knowledge(
    documents: Annotated[
        Path, typer.Option(help="Rows of id and text, or a folder of pages like pack/knowledge.")
    ],
    questions: Annotated[
        Path,
        typer.Option(help="Rows of text, maybe history, and documents: empty if nothing answers."),
    ],
    encoding: FileEncoding = DEFAULT_ENCODING,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Search your documents for each question, and count how often the right one is found."""
    from tiergate.knowledge.evaluation import evaluate, open_documents
    from tiergate.routing.configured import configured_encoder

    asked = read_questions(questions, encoding)
    library = open_documents(documents, configured_encoder(settings_from(config)), encoding)
    _check_names(asked, library, questions, documents)
    scores = evaluate(library, asked)
    report = json.dumps(msgspec.to_builtins(scores), ensure_ascii=False)
    typer.echo(report if as_json else _in_words(scores, len(library)))


def read_questions(path: Path, encoding: str) -> list[JudgedQuestion]:
    from tiergate.knowledge.evaluation import JudgedQuestion
    from tiergate.knowledge.library import Search
    from tiergate.rows import list_in, read_rows, text_in
    from tiergate.text.language import language_of

    questions = []
    rows = read_rows(path, ["text", ("documents",)], encoding)
    for row in rows:
        text = text_in(path, row, "text")
        history = list_in(path, row, "history", Turn)
        named = row.fields.get("documents", [])
        names: list[str | int]
        if isinstance(named, str):  # "a; b", or a list as JSON or Python writes it
            names = [name.strip(" '\"") for name in re.split("[,;|\n]", named.strip("[]"))]
        elif isinstance(named, int):
            names = [named]
        else:
            names = list_in(path, row, "documents", str | int)
        documents = frozenset(filter(None, (str(name).strip() for name in names)))
        questions.append(JudgedQuestion(Search(text, history, language_of(text)), documents))
    if path.suffix.lower().startswith(".json") and not any("documents" in r.fields for r in rows):
        raise TiergateError(f"{path}: no question has 'documents', the ids that answer it")
    return questions


def _check_names(
    asked: list[JudgedQuestion], library: Library, path: Path, documents: Path
) -> None:
    """A misspelt id would count as a miss, so it is named. So is a document with no text."""
    from tiergate.knowledge.evaluation import names_of

    known = {name for entry in library.entries() for name in names_of(entry)}
    named = {name for question in asked for name in question.documents}
    if unknown := named - known:
        message = f"{path}: {len(unknown):,} of its documents, such as {min(unknown)!r}, "
        message += f"have no published text in {documents}"
        if unknown == named:
            raise TiergateError(message)
        typer.echo(f"tiergate: {message}", err=True)


def _in_words(scores: RetrievalScores, passages: int) -> str:
    from tiergate.analytics.wording import percent

    lines = [
        f"Searched {passages:,} passages.",
        f"Of {scores.answerable:,} questions that a document answers:",
        f"  the right one is first      {percent(scores.hit_at_1)}",
        f"  it is in the top three      {percent(scores.hit_at_3)}",
        f"  the model gets passages     {percent(scores.answerable_kept)}",
        f"Of {scores.unanswerable:,} that none answers:",
        f"  the model gets no passage   {percent(scores.unanswerable_refused)}",
        "Of all questions:",
        f"  clearly answered            {percent(scores.clear)}",
        f"  of those, rightly           {percent(scores.clear_and_right)}",
    ]
    if scores.misses:
        lines += ["", "Not in the top three:"]
    for miss in scores.misses[:_MISSES_SHOWN]:
        found = ", ".join(miss.found) or "nothing"
        lines += [f"  {miss.text!r}", f"    wanted {', '.join(miss.documents)}; found {found}"]
    if len(scores.misses) > _MISSES_SHOWN:
        lines.append(f"  and {len(scores.misses) - _MISSES_SHOWN} more, which --json lists")
    return "\n".join(lines)
