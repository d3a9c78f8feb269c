"""What every worker knows: cached answers, holds, invalidations and erasures.

A worker applies its own changes at once, and is told of the others' through the sink's topics.
"""

from tiergate.cache.answers import Answers, CachedAnswer
from tiergate.cache.semantic import SemanticIndex
from tiergate.core.acks import Ack
from tiergate.core.ports import Clock
from tiergate.engine.ports import Notice, Sink
from tiergate.state.holds import Hold, Holds
from tiergate.state.invalidations import Invalidations


class SharedState:
    def __init__(
        self, sink: Sink, capacity: int, index: SemanticIndex | None, clock: Clock
    ) -> None:
        self._sink, self._clock = sink, clock
        self.holds, self.invalidations = Holds(), Invalidations()
        self.erasures = self.invalidations.erasures
        self.answers = Answers(capacity, index, self.invalidations, clock)

    def learn(self, news: Notice | CachedAnswer) -> None:
        if isinstance(news, CachedAnswer):
            self.answers.add(news)
        elif isinstance(news, Hold):
            self.holds.apply(news, self._clock())
        else:
            self.invalidations.apply(news)

    def announce(self, notice: Notice) -> Ack:
        self.learn(notice)
        return self._sink.announce(notice)

    def keep(self, entry: CachedAnswer) -> None:
        """A customer's own entries, and templates, stay in the worker that made them."""
        self.learn(entry)
        if entry.customer_id is None and entry.route.tier != "faq":
            self._sink.share(entry)
