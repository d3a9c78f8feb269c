"""A simulated checking model, and the engine with what that model has confirmed."""

import asyncio
import dataclasses
import json
import random
from functools import partial

from tests.engine.rig import Rig, says
from tiergate.cache.semantic import SemanticIndex
from tiergate.core.digest import digest
from tiergate.learning.near_misses import confirm_near_misses
from tiergate.policy.catalogue import Catalogue
from tiergate.policy.confirmed import Confirmed, read_groups
from tiergate.routing.router import route_all


class Checker:
    """Says what `truth` says of an item, and the opposite in `wrong` of its answers.

    Its errors are drawn afresh each time, unless it is `stubborn` and repeats them.
    """

    def __init__(self, truth, wrong=0, stubborn=False):
        self._truth, self._wrong, self._stubborn = truth, wrong, stubborn
        self._random, self.calls = random.Random(0), []

    @property
    def items(self):
        return [item for call in self.calls for item in call.values()]

    async def __call__(self, system, user):
        self.calls.append(items := json.loads(user))
        return json.dumps({number: self._verdict(item) for number, item in items.items()})

    def _verdict(self, item):
        chance = random.Random(digest(item)) if self._stubborn else self._random
        return "yes" if bool(self._truth(item)) != (chance.random() < self._wrong) else "no"


def learn(traffic, policy, router, encoder, consult, folder, most_calls=10_000):
    """The counts, and the policy as a worker would next load it."""
    counts = asyncio.run(
        confirm_near_misses(traffic, policy, router, encoder, consult, folder, most_calls)
    )
    confirmed = Confirmed(read_groups(folder, policy.pack))
    return counts, dataclasses.replace(policy, confirmed=confirmed)


def rig_with(policy, router, encoder):
    """The whole engine. `rig.answered[text]` is the question that a model's answer was made for."""
    rig = Rig(find_routes=partial(route_all, {policy: router}), index=SemanticIndex(encoder))
    rig.engine.runner.catalogue, rig.answered = Catalogue({}, policy), {}

    def answer(turns):
        name = "".join(chr(ord("a") + int(digit)) for digit in str(len(rig.answered)))
        rig.answered[text := f"See page {name}."] = turns[-1]["content"]
        return says(text)

    rig.usual["small"] = rig.usual["large"] = answer
    return rig
