"""Has a model check the commonest near misses of templates and of the semantic cache."""

import random
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from tiergate.embedding.encoder import Encoder
from tiergate.learning.checker import PAIRS_A_CALL, checking_prompt, verdicts_in
from tiergate.learning.consult import Consult
from tiergate.learning.evidence import TrafficRow
from tiergate.learning.grouping import SEVERAL, NearMisses, OpenPair, language_in_pack
from tiergate.policy.confirmed import Group, read_groups, write_groups
from tiergate.policy.policy import Policy
from tiergate.routing.disputes import is_dispute
from tiergate.routing.handling import is_topic
from tiergate.routing.router import Router

# Of one intent in one language. Finding what its wordings have in common is quadratic in them.
MOST_WORDINGS = 1000
# One customer cannot spend the calls that are meant for all.
MOST_WORDINGS_A_WRITER = 20
# A model that cannot keep to the format is not paid for again and again.
MOST_MALFORMED = 3
# The commonest pairs are settled this many calls at a time, so that few calls settle some.
CALLS_A_ROUND = 8

_Topic = tuple[str, str]  # an intent and a language


class NearMissCounts(Struct, kw_only=True):
    # Distinct wordings that a template or a shared answer might serve.
    near_misses: int = 0
    calls: int = 0
    # Calls whose answer could not be read, and so confirmed nothing.
    malformed: int = 0
    # Near misses that are confirmed, by this run or an earlier one.
    confirmed: int = 0
    # Near misses that wait for a verdict, because the calls ran out.
    unchecked: int = 0
    # Templates and shared questions that now serve other wordings.
    groups: int = 0


async def confirm_near_misses(
    traffic: Iterable[TrafficRow],
    policy: Policy,
    router: Router,
    encoder: Encoder,
    consult: Consult,
    folder: Path,
    most_calls: int,
) -> NearMissCounts:
    """Reads the groups in `folder`, adds what the model confirms, and writes them back."""
    groups: dict[_Topic, list[Group]] = defaultdict(list)
    for group in read_groups(folder, policy.pack):
        groups[group.intent, group.language].append(group)
    found = _near_misses(traffic, policy, router)
    topics = [NearMisses(*key, its, groups[key], policy, encoder) for key, its in found.items()]
    counts = NearMissCounts(near_misses=sum(map(len, found.values())))
    try:
        await _ask(topics, consult, most_calls, counts)
    finally:  # Votes that were paid for are kept, also when the run is stopped.
        counts.confirmed = sum(topic.settle() for topic in topics)
        if kept := [group for its in groups.values() for group in its]:
            write_groups(kept, folder)
    counts.groups = sum(bool(group.texts or group.cores) for group in kept)
    return counts


async def _ask(
    topics: list[NearMisses], consult: Consult, most_calls: int, counts: NearMissCounts
) -> None:
    open_pairs = {topic: topic.open_pairs() for topic in topics}
    shuffle, may_ask = random.Random(0).shuffle, True
    while may_ask and (calls := min(CALLS_A_ROUND, (most_calls - counts.calls + 2) // 3)) > 0:
        waiting = [(topic, pair) for topic, pairs in open_pairs.items() for pair in pairs]
        waiting.sort(key=lambda each: -each[1].writers)
        if not (chosen := waiting[: calls * PAIRS_A_CALL]):
            break
        # A pair is asked again among other pairs, so that no message sways all of its votes.
        shuffle(chosen)
        for first in range(0, len(chosen), PAIRS_A_CALL):
            pairs = [pair for _, pair in chosen[first : first + PAIRS_A_CALL]]
            if not (may_ask := await _vote(pairs, consult, counts)):
                break
        open_pairs |= {topic: topic.open_pairs() for topic in dict(chosen)}
    counts.unchecked = sum(pair.writers > 0 for pairs in open_pairs.values() for pair in pairs)


async def _vote(pairs: list[OpenPair], consult: Consult, counts: NearMissCounts) -> bool:
    """Makes one call, and says whether another is worth making."""
    answer = await consult(*checking_prompt([pair.check for pair in pairs]))
    if answer is None:
        return False
    counts.calls += 1
    if (verdicts := verdicts_in(answer, len(pairs))) is None:
        counts.malformed += 1
        return counts.malformed < max(MOST_MALFORMED, counts.calls // 2)
    for pair, verdict in zip(pairs, verdicts, strict=True):
        pair.record(verdict)
    return True


def _near_misses(
    traffic: Iterable[TrafficRow], policy: Policy, router: Router
) -> dict[_Topic, dict[str, set[str]]]:
    """The writers of each wording that no template answers yet, the commonest first."""
    writers = _writers_of_harmless(traffic, policy)
    templates = router.wordings(policy.pack).templates
    found: dict[_Topic, dict[str, set[str]]] = defaultdict(dict)
    for text, prediction in zip(writers, router.classifier.classify(list(writers)), strict=True):
        name, language = prediction.intent, language_in_pack(text, policy)
        if not (prediction.known and is_topic(name, policy)):
            continue
        intent = policy.pack.intents[name]
        template = policy.template(name, language) if intent.tier == "faq" else None
        is_missed = (
            not templates.answers(text, name, template) if template else intent.audience == "shared"
        )
        if is_missed and len(found[name, language]) < MOST_WORDINGS:
            found[name, language][text] = writers[text]
    return {key: its for key, its in found.items() if len(set().union(*its.values())) >= SEVERAL}


def _writers_of_harmless(traffic: Iterable[TrafficRow], policy: Policy) -> dict[str, set[str]]:
    """A wording with a word that is not known may be personal or give an order, and is left out."""
    writers: dict[str, set[str]] = defaultdict(set)
    for row in traffic:
        if not row.is_reply:
            writers[row.text].add(row.writer)
    harmless: dict[str, set[str]] = {}
    taken: dict[str, int] = defaultdict(int)
    for text in sorted(writers, key=lambda text: (-len(writers[text]), text)):
        if (
            not policy.pack.knows_every_word_of(text)
            or policy.rules.match(text)
            or is_dispute(text)
        ):
            continue
        if any(taken[writer] < MOST_WORDINGS_A_WRITER for writer in writers[text]):
            harmless[text] = writers[text]
            for writer in writers[text]:
                taken[writer] += 1
    return harmless
