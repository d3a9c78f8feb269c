"""What confirmed wordings add: `python -m tests.bench.wordings DATA_FOLDER banking77|chats|sale`.

Each row runs `confirm_near_misses` with a simulated checker, and then the whole engine on virtual
time. The checker knows the labels, and its errors are described in tests/learning/checking.py.
"""

import tempfile
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import typer
from threadpoolctl import threadpool_limits

from tests.bench.cache import normalised, show, shuffled
from tests.bench.chats import fits, misfits, share, turns_of
from tests.engine.rig import policy as sample_policy
from tests.engine.rig import sample_settings
from tests.learning.checking import Checker, learn, rig_with
from tiergate.embedding.encoder import load_encoder
from tiergate.learning.traffic import traffic_row
from tiergate.policy.pack import Intent, Pack
from tiergate.policy.policy import Policy
from tiergate.policy.rules import rules_of
from tiergate.policy.texts import Examples
from tiergate.routing.configured import configured_routers
from tiergate.routing.router import Router
from tiergate.routing.training import classifier_for
from tiergate.sandbox.starter import HERE
from tiergate.sandbox.traffic import SaleMix
from tiergate.settings import DAY_SECONDS
from tiergate.settings.toml_files import read_toml
from tiergate.text.normalise import normalise

CHECKERS = {
    "Always right": {},
    "95% right": {"wrong": 0.05},
    "90% right": {"wrong": 0.1},
    "90% right, and repeats its errors": {"wrong": 0.1, "stubborn": True},
}
# With --tuning, so many training messages are learnt from, and the rest are the stream.
TUNING_ROWS = 7500
SALE = 5000


def words_of(text, policy):
    row = traffic_row(text, [], "", policy)
    return row.text if row else text


def policies(traffic, policy, router, encoder, truth, checkers=CHECKERS):
    """The name, the calls made and the policy: before learning, and after it with each checker."""
    yield "Before learning", 0, policy
    for name, errors in checkers.items():
        with tempfile.TemporaryDirectory() as folder:
            checker = Checker(truth, **errors)
            counts, learnt = learn(
                filter(None, traffic), policy, router, encoder, checker, Path(folder)
            )
        yield name, counts.calls, learnt


def replay(rig, requests):
    asked = [rig.start(after=at, **fields) for at, fields in enumerate(requests)]
    rig.run()
    return [each.reply for each in asked]


def pack_of(examples):
    texts = defaultdict(list)
    for text, intent in examples:
        texts[intent].append(text)
    shared = {"tier": "small", "scope": "shared", "cache_seconds": DAY_SECONDS}
    intents = {
        name: Intent(description=name, examples={"en": "\n".join(its)}, **shared)
        for name, its in texts.items()
    }
    nothing_else = {"sensitive": {}, "unknown": Examples()}
    return Pack(sample_policy().pack.general.model_copy(update=nothing_else), intents)


def banking77(data, encoder, tuning, checkers=CHECKERS):
    train, stream = (shuffled(data / f"banking77/{split}.jsonl") for split in ("train", "test"))
    if tuning:
        train, stream = train[:TUNING_ROWS], train[TUNING_ROWS:]
    pack = pack_of(map(normalised, train))
    policy = Policy(pack, rules_of(pack), pack.version, None)
    router = Router(classifier_for([normalised(example) for example in train], encoder))
    traffic = [traffic_row(text, [], f"w{n}", policy) for n, (text, _) in enumerate(train)]

    def labels_of(examples):
        return {
            form: intent
            for text, intent in examples
            for form in (text, normalise(text), words_of(text, policy))
        }

    known, labels = labels_of(train), labels_of(stream) | labels_of(train)

    def truth(item):
        return known[item["message"]] == known[item["question"]]

    show("Checker", "Calls", "Hits", "Of those, another intent's")
    for name, calls, learnt in policies(traffic, policy, router, encoder, truth, checkers):
        rig = rig_with(learnt, router, encoder)
        replies = replay(rig, [{"text": example.text} for example in stream])
        wrong = [
            labels[rig.answered[reply.text]] != example.intent
            for example, reply in zip(stream, replies, strict=True)
            if reply.source in ("exact_cache", "semantic_cache")
        ]
        shares = f"{len(wrong) / len(stream):.1%}", f"{sum(wrong) / len(wrong):.2%} ({sum(wrong)})"
        show(name, str(calls), *shares)


def sample_shop(encoder):
    policy = sample_policy()
    return policy, configured_routers(sample_settings(), [policy], encoder)[policy]


def chats(data, encoder, truth=lambda item: True):
    """The unlabelled chats cannot say what is right, so the checker agrees to everything. That is
    the most that learning can add, and the most harm that a careless checker can do."""
    policy, router = sample_shop(encoder)
    traffic = [
        traffic_row(turn["text"], turn["fields"]["history"], f"w{turn['number']}", policy)
        for turn in turns_of(data / "jd_chats/unlabelled.jsonl")
    ]
    turns = list(turns_of(data / "jd_chats/labelled.jsonl"))
    show("Checker", "Calls", "Get a fitting template", "Get one that does not answer", "L2 hits")
    for name, calls, learnt in policies(traffic, policy, router, encoder, truth, {"After": {}}):
        requests = [{"text": turn["text"], **turn["fields"]} for turn in turns]
        pairs = list(zip(turns, replay(rig_with(learnt, router, encoder), requests), strict=True))
        fitting = share(pairs, fits, lambda turn, _: turn["faq"])
        hits = share(pairs, lambda _, reply: reply.source == "semantic_cache")
        show(name, str(calls), fitting, share(pairs, misfits), hits)


def sale(encoder, checkers=CHECKERS):
    """A template answers the mix's lines on its intent. Two wordings are one question if they are
    the same line about the same product, so the checker refuses any lead that is no such line."""
    policy, router = sample_shop(encoder)
    past, stream = ([mix.request()[0] for _ in range(SALE)] for mix in map(SaleMix, (1, 2)))
    traffic = [traffic_row(each.text, [], each.customer_id, policy) for each in past]
    lines = {}
    for words in read_toml(HERE / "traffic.toml").values():
        intents = dict(zip(words["faq"], words["faq_intents"], strict=True))
        for line, item in product(words["faq"] + words["policy"] + words["large"], words["items"]):
            lines[normalise(line.format(item=item, order=""))] = policy.intent(intents.get(line))

    def line_of(text):
        return next(filter(normalise(text).__contains__, lines), None)

    def truth(item):
        if not (line := line_of(item["message"])):
            return False
        if "question" in item:
            return line == line_of(item["question"])
        return lines[line] and lines[line].description == item["topic"]

    def is_wrong(request, reply, answered):
        if reply.source in ("exact_cache", "semantic_cache"):
            return line_of(request.text) != line_of(answered[reply.text])
        return reply.source == "faq" and lines.get(line_of(request.text)) != policy.intent(
            reply.intent
        )

    show("Checker", "Calls", "Templates", "L1", "L2", "Need no model", "Wrong")
    for name, calls, learnt in policies(traffic, policy, router, encoder, truth, checkers):
        rig = rig_with(learnt, router, encoder)
        replies = replay(rig, [{"text": r.text, "customer_id": r.customer_id} for r in stream])
        sources = Counter(reply.source for reply in replies)
        counts = [sources[each] for each in ("faq", "exact_cache", "semantic_cache")]
        counts.append(SALE - sources["small"] - sources["large"])
        wrong = sum(is_wrong(*each, rig.answered) for each in zip(stream, replies, strict=True))
        show(name, str(calls), *(f"{count / SALE:.1%}" for count in counts), str(wrong))


def main(
    data: Path,
    traffic: Literal["banking77", "chats", "sale"],
    tuning: Annotated[bool, typer.Option(help="Leave BANKING77's test rows unread.")] = False,
):
    with threadpool_limits(1):
        if traffic == "banking77":
            banking77(data, load_encoder(), tuning)
        elif traffic == "chats":
            chats(data, load_encoder())
        else:
            sale(load_encoder())


if __name__ == "__main__":
    typer.run(main)
