"""Retrieval from help pages: its quality, the fit of the rule that withholds passages, its speed.

    python -m tests.bench.knowledge DATA quality|fit|speed

DATA holds mtrag/ and cmrc/, each with documents.jsonl and questions.jsonl, and jd_chats/. Settings
are chosen on the even questions of each set, and the odd ones are held out.
"""

import argparse
import json
import os
import random
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.bench import knowledge_sets as sets
from tiergate.embedding.encoder import load_encoder
from tiergate.knowledge.evaluation import evaluate, open_documents
from tiergate.knowledge.library import open_library

SMALL_LIBRARIES = 12
# How much each set counts in the fit. Those that are made from another's questions count less.
SET_WEIGHTS = {
    "mtrag, new topic": 0.1,
    "intents as pages, en": 0,
    "intents as pages, zh": 0,
    "mtrag": 5,
    "mtrag, long text": 1,
    "mtrag, long HTML": 1,
    "shop": 1,
    "shop, chats": 2,
}


def trials(data, work, encoder):
    """Each set's name, library and questions. The small libraries share a name."""

    def opened(path):
        return open_documents(path, encoder, "utf-8")

    for name in ("mtrag", "cmrc"):
        library, questions = opened(data / name / "documents.jsonl"), sets.questions_of(data / name)
        yield name, library, questions
        texts = {row["id"]: row["text"] for row in sets.lines_of(data / name / "documents.jsonl")}
        yield f"{name}, new topic", library, sets.after_another_topic(questions, texts)
        for kind in ("text", "HTML"):
            folder = work / f"{name}-{kind}"
            questions = sets.write_long_pages(data / name, folder, as_html=kind == "HTML")
            yield f"{name}, long {kind}", opened(folder), questions
        for seed in range(SMALL_LIBRARIES):
            file = work / f"{name}-{seed}.jsonl"
            questions = sets.write_small_library(data / name, file, seed)
            yield f"{name}, small", opened(file), questions
    shop, questions = opened(sets.SAMPLE_PAGES), sets.sample_questions()
    yield "shop", shop, questions
    yield "shop, new topic", shop, sets.after_another_topic(questions, sets.sample_texts())
    yield "shop, chats", shop, sets.chat_turns(data / "jd_chats/labelled.jsonl")
    for language in ("en", "zh"):
        questions = sets.write_intents_as_pages(work / language, language)
        yield f"intents as pages, {language}", opened(work / language), questions


def quality(data, work, encoder):
    results = {}
    for name, library, questions in trials(data, work, encoder):
        parts = questions[::2], questions[1::2], questions
        results.setdefault(name, []).append([evaluate(library, part) for part in parts])
    columns = {
        "hit_at_1": lambda scores: scores.answerable,
        "hit_at_3": lambda scores: scores.answerable,
        "answerable_kept": lambda scores: scores.answerable,
        "unanswerable_refused": lambda scores: scores.unanswerable,
        "clear": lambda scores: scores.answerable + scores.unanswerable,
        "clear_and_right": lambda scores: scores.clear * (scores.answerable + scores.unanswerable),
    }
    print("| % (even, odd, all) | Questions |", " | ".join(columns), "|")
    for name, runs in results.items():
        parts = list(zip(*runs, strict=True))
        cells = [", ".join(_mean(part, *column) for part in parts) for column in columns.items()]
        counts = [sum(s.answerable for s in parts[2]), sum(s.unanswerable for s in parts[2])]
        print(f"| {name} | {counts[0]} + {counts[1]} |", " | ".join(cells), "|")


def _mean(runs, field, count):
    total = sum(map(count, runs))
    shares = sum((getattr(run, field) or 0) * count(run) for run in runs)
    return f"{100 * shares / total:.1f}" if total else "-"


def fit(data, work, encoder):
    from sklearn.linear_model import LogisticRegression

    names, signs, answerable = [], [], []
    for name, library, questions in trials(data, work, encoder):
        for query, documents in questions[::2]:
            names.append(name)
            signs.append(library.rank(query).evidence.signs())
            answerable.append(bool(documents))
    names, signs, answerable = map(np.array, (names, signs, answerable))
    weights = np.where(answerable, 150.0, 100.0)
    for name, label in set(zip(names, answerable, strict=True)):
        group = (names == name) & (answerable == label)
        weights[group] *= SET_WEIGHTS.get(name, 0.5) / group.sum()
    model = LogisticRegression(C=3, max_iter=1000).fit(signs, answerable, weights)
    hardest = model.decision_function(signs[(names == "mtrag") & answerable])
    print("WEIGHTS =", ", ".join(f"{weight:.2f}" for weight in model.coef_[0]))
    print(f"BIAS = {model.intercept_[0]:.2f}\nHELPS_FROM = {np.quantile(hardest, 0.09):.2f}")


def speed(data, work, encoder, sizes):
    """Libraries of sentences drawn from both sets; real questions, searched one at a time."""
    questions = {name: sets.questions_of(data / name) for name in ("mtrag", "cmrc")}
    for size in sizes:
        folder = work / f"speed-{size}"
        sets.write_shuffled_pages([data / name for name in questions], folder, size)
        _timed("index", open_library, folder, encoder)
        with (folder / "0.md").open("a") as page:
            page.write(f"\nOne more line, number {random.random()}.")
        _timed("index after an edit", open_library, folder, encoder)
        library = _timed("open again", open_library, folder, encoder)
        library.search([query for query, _ in sets.sample_questions()])
        for name, asked in questions.items():
            batches = [[query] for query, _ in asked]
            figures = {
                "passages": len(library),
                "questions": name,
                "ms with new words": _ms_each(library.search, batches),
                "ms with known words": _ms_each(library.search, batches),
                "ms for a transformer pass": _ms_each(
                    encoder.encode, [[f"{query.text} {size}"] for query, _ in asked[:100]]
                ),
            }
            print(json.dumps(figures))


def _ms_each(function, batches):
    start = time.process_time()
    for batch in batches:
        function(batch)
    return round(1000 * (time.process_time() - start) / len(batches), 3)


def _timed(what, function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    print(f"{what}: {time.process_time() - start:.2f} s of CPU", flush=True)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=["quality", "fit", "speed"])
    parser.add_argument("--passages", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--keep", type=Path, help="A folder in which to keep pages and indexes.")
    options = parser.parse_args()
    encoder = load_encoder()
    with tempfile.TemporaryDirectory() as scratch:
        work = options.keep or Path(scratch)
        os.environ["TIERGATE_CACHE_DIR"] = str(work / "cache")
        if options.part == "speed":
            speed(options.data, work, encoder, options.passages)
        else:
            {"quality": quality, "fit": fit}[options.part](options.data, work, encoder)


if __name__ == "__main__":
    main()
