"""The providers of one size of model, and the choice among them for each call."""

from collections.abc import Collection, Sequence

from tiergate.budget.ceilings import BILL_CEILING
from tiergate.budget.customers import CUSTOMER_LIMIT
from tiergate.budget.entries import UNREACHABLE
from tiergate.core.ports import Completion, Json
from tiergate.ladder.admission import Place, enter_any
from tiergate.ladder.case import Case
from tiergate.ladder.models import AdmittedModel, Ask, ToolLoopTurns

WORTH_A_RETRY = frozenset({"server_error", "unreachable", "bad_response", "empty", "no_logprobs"})
# No other provider is asked after these. A content filter's refusal is not shopped around.
FINAL = frozenset({"ok", "out_of_time", "refused", BILL_CEILING, CUSTOMER_LIMIT, UNREACHABLE.word})


class Providers:
    def __init__(self, models: Sequence[AdmittedModel]) -> None:
        self.models = sorted(models, key=lambda model: model.settings.priority)
        self.places = sum(model.settings.max_in_flight for model in models)
        self._only = models[0] if len(models) == 1 else None
        self._by_name = {model.settings.name: model for model in models}
        # How many calls each provider is owed, in units of weight.
        self._owed = dict.fromkeys(self.models, 0.0)

    def refusal(self, case: Case) -> str | None:
        """The first provider's reason, if every provider's breaker refuses this request."""
        refusals = [model.refusal(case) for model in self.models]
        return refusals[0] if all(refusals) else None

    async def enter(
        self, case: Case, turns: list[Json], among: Collection[AdmittedModel] = ()
    ) -> tuple[AdmittedModel, Place] | str:
        """The provider that is to continue these turns and a place there, or why there is none."""
        if self._only and (at_once := self._only.admission.enter_at_once(case)):
            return self._only, at_once
        left = list(among or self.models)
        author = self._by_name[turns.provider] if isinstance(turns, ToolLoopTurns) else None
        while True:
            choice = {model.admission: model for model in self._best(case, left, author)}
            place = await enter_any(list(choice), case)
            if not isinstance(place, str):
                return choice[place.admission], place
            left = [model for model in left if model.admission not in choice]
            if all(model.refusal(case) for model in left):
                return place

    def unmetered(self, case: Case, last_ends: float = 0) -> Ask:
        """For a model that needs no grant. A failed call goes to each other provider in turn, and
        all the calls of one step share a single retry besides.

        After a timeout the next provider has as much time anew, but not past `last_ends`.
        """
        retries = 1

        async def ask(turns: list[Json], tools: list[Json], until: float) -> Completion:
            nonlocal retries
            now, untried, among = case.now(), self.models, self.models
            seconds = until - now
            while now < until:
                entered = await self.enter(case, turns, among)
                if isinstance(entered, str):
                    return Completion(status=entered)
                model, place = entered
                with place:
                    completion = await model.send_on_the_bill(case, place.call, turns, tools, until)
                if completion.status in FINAL:
                    return completion
                now = case.now()
                untried = [each for each in untried if each is not model]
                among = [each for each in untried if not each.refusal(case)]
                # Only the same provider's success without log-probabilities ends the asking.
                if retries and completion.status == "no_logprobs":
                    retries, among = 0, [model]
                elif among:
                    until = max(until, min(now + seconds, last_ends))
                elif retries and completion.status in WORTH_A_RETRY:
                    retries = 0
                else:
                    return completion
            return Completion(status="out_of_time")

        return ask

    def _best(
        self, case: Case, models: list[AdmittedModel], author: AdmittedModel | None
    ) -> list[AdmittedModel]:
        """The one provider to call now, or else those at which a place is worth waiting for."""
        if not (willing := [model for model in models if not model.refusal(case)]):
            return models
        willing = [model for model in willing if not model.admission.breaker.is_silent] or willing
        if author and author in willing:
            return [author]
        free = [model for model in willing if model.admission.free]
        return [self._in_turn(free)] if free else willing

    def _in_turn(self, models: list[AdmittedModel]) -> AdmittedModel:
        """Of those with the best priority, the one that is furthest behind its weight."""
        best = [model for model in models if model.settings.priority == models[0].settings.priority]
        for model in best:
            self._owed[model] += model.settings.weight
        chosen = max(best, key=self._owed.__getitem__)
        self._owed[chosen] -= sum(model.settings.weight for model in best)
        return chosen
