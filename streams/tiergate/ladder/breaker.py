"""Stops calls to an upstream that is failing, or that has asked for a pause.

What an upstream returns to one sender is never enough to stop it for the others, nor what it
returns to one tenant for the other tenants. That takes the same experience from several. Once
stopped, it gets one probe after a wait that doubles.
"""

import logging
import math
from collections import Counter, OrderedDict, deque
from collections.abc import Hashable

from msgspec import Struct

from tiergate.core.ports import Clock

log = logging.getLogger(__name__)

# The evidence of an outage is the last second's calls, or the last twenty if those are more.
# Twenty alone would, at thousands of calls a second, soon hold a run of bad luck.
WINDOW_SECONDS = 1.0
WINDOW_CALLS = 20
FEWEST_CALLS = 10
# So many senders with a failure of any kind, and no success between them, are an outage too.
LONGEST_RUN = 10
FIRST_WAIT_SECONDS = 2.0
# The pause that a status asks for, where no Retry-After says.
PAUSES = {"throttled": 1.0, "out_of_money": 60.0}
# Retry-After is followed this far at first, and twice as far after each probe that meets it again.
TRUSTED_SECONDS = 15.0
LONGEST_PAUSE_SECONDS = 3600.0
# Of paused senders, of stopped tenants, and of the senders in a run.
MOST_REMEMBERED = 10_000
# An upstream is silent after this many times its usual time without an answer.
SILENCE = 4
LEAST_SILENCE_SECONDS = 1.0
# The scope of a stop that is no one tenant's.
EVERYONE = None

SUCCESSES = frozenset({"ok", "not_found", "declined"})
# Failures that are usually the request's own fault, and so count only in a run.
OWN_FAULTS = frozenset({"bad_request", "forbidden", "refused"})
# These say nothing of the upstream: the call had little time, was not sent, or is being corrected.
NO_EVIDENCE = frozenset({"out_of_time", "not_sent", "no_logprobs", "invented_placeholder"})


class Call(Struct, eq=False):
    """One call that the breaker has let through. The caller writes down how it went."""

    sender: Hashable
    began: float
    lead_then: int
    status: str = "not_sent"
    retry_after: float | None = None


class _Stop(Struct):
    cause: str
    seconds: float
    until: float
    probe: Call | None = None


def _tenant_of(sender: Hashable) -> Hashable:
    """A request's sender is its tenant and its customer. All other senders count as one tenant."""
    return sender[0] if isinstance(sender, tuple) else ""


class Breaker:
    def __init__(self, name: str, clock: Clock, longest_wait: float = 30.0) -> None:
        self.name = name
        self._clock = clock
        self._longest_wait = longest_wait
        # Oldest first.
        self._in_flight: dict[Call, None] = {}
        # By the tenant that is stopped, or under EVERYONE.
        self._stops: dict[Hashable, _Stop] = {}
        self._stopped_at = self._answered_at = self._last_success_began = -math.inf
        self._usual_seconds = 0.0
        # When each recent call ended, its sender, and whether it failed; and those that failed.
        self._window: deque[tuple[float, Hashable, bool]] = deque()
        self._failed_in_window: set[Hashable] = set()
        self._failed_since_success: set[Hashable] = set()
        # All successes so far, less all failures.
        self._lead = 0
        self._paused_senders: OrderedDict[Hashable, _Stop] = OrderedDict()
        # Who was last asked to pause, and when, unless a later call has succeeded.
        self._last_paused: tuple[Hashable, float] | None = None

    @property
    def is_open(self) -> bool:
        """Whether it is stopped for all, or for a tenant and has served no other since."""
        has_served = self._last_success_began > self._stopped_at
        return EVERYONE in self._stops or (bool(self._stops) and not has_served)

    @property
    def stopped_tenants(self) -> int:
        """A tenant that has gone away is never probed, and is not counted for long."""
        lately = self._clock() - self._longest_wait
        return sum(its.until > lately for who, its in self._stops.items() if who is not EVERYONE)

    @property
    def is_silent(self) -> bool:
        """Whether calls are waiting, and none has been answered for far longer than is usual.

        An upstream that hangs shows so long before its calls time out and open the breaker.
        """
        if not self._in_flight:
            return False
        since = max(self._answered_at, next(iter(self._in_flight)).began)
        return self._clock() - since > max(LEAST_SILENCE_SECONDS, SILENCE * self._usual_seconds)

    def refusal(self, sender: Hashable, call: Call | None = None) -> str | None:
        """Why this sender's call may not be sent now. `call` is that call, if it has begun."""
        if self._stops:
            if (shared := self._stops.get(EVERYONE)) and self._clock() < shared.until:
                return shared.cause
            stop = self._stops.get(self._scope_of(sender))
            if stop and (self._clock() < stop.until or stop.probe is not call):
                return stop.cause
        own = self._paused_senders.get(sender)
        return own.cause if own and self._clock() < own.until else None

    def begin(self, sender: Hashable) -> Call:
        """Call it straight after `refusal`. While the sender is stopped, this call is the probe."""
        call = Call(sender, self._clock(), self._lead)
        self._in_flight[call] = None
        if self._stops and (stop := self._stops.get(self._scope_of(sender))):
            stop.probe = call
        return call

    def end(self, call: Call) -> None:
        del self._in_flight[call]
        probed = self._end_probe(call) if self._stops else None
        if call.status in SUCCESSES:
            self._succeeded(call, probed)
        elif call.status in PAUSES or call.retry_after is not None:
            self._asked_to_pause(call, probed)
        elif call.status not in NO_EVIDENCE:
            self._failed(call, probed)

    def _end_probe(self, call: Call) -> _Stop | None:
        """The stop whose probe this call was, if it was one."""
        for scope in (EVERYONE, _tenant_of(call.sender)):
            if (stop := self._stops.get(scope)) and stop.probe is call:
                stop.probe = None
                return stop
        return None

    def _scope_of(self, sender: Hashable) -> Hashable:
        """Whose stop this sender's calls would probe."""
        return tenant if (tenant := _tenant_of(sender)) in self._stops else EVERYONE

    def _succeeded(self, call: Call, probed: _Stop | None) -> None:
        self._answered_at = now = self._clock()
        self._last_success_began = call.began
        self._usual_seconds += (now - call.began - self._usual_seconds) / 8
        self._lead += 1
        self._failed_since_success.clear()
        if self._last_paused and call.began >= self._last_paused[1]:
            self._last_paused = None
        if probed and now >= probed.until:
            if probed.cause != "throttled":
                log.info("%s answers again: breaker closed", self.name)
            if (shared := self._stops.get(EVERYONE)) and now >= shared.until:
                self._stops.clear()
                self._window.clear()
                self._failed_in_window.clear()
            else:
                del self._stops[_tenant_of(call.sender)]
        self._note_in_window(now, call.sender, False)

    def _asked_to_pause(self, call: Call, probed: _Stop | None) -> None:
        cause = call.status if call.status in PAUSES else "throttled"
        seconds = max(PAUSES[cause], min(call.retry_after or 0, TRUSTED_SECONDS))
        self._paused_senders[call.sender] = _Stop(cause, seconds, self._clock() + seconds)
        if len(self._paused_senders) > MOST_REMEMBERED:
            self._paused_senders.popitem(last=False)
        if probed:
            unpaid = LONGEST_PAUSE_SECONDS if cause == "out_of_money" else 0
            longest = max(self._longest_wait, call.retry_after or 0, unpaid)
            self._reopen(call, probed, cause, max(seconds, min(2 * probed.seconds, longest)))
        elif self._last_paused and self._last_paused[0] != call.sender:
            if cause == "out_of_money" and all(it.cause != cause for it in self._stops.values()):
                log.error("%s is out of money: it is only probed until it is paid", self.name)
            tenant = _tenant_of(call.sender)
            is_alone = tenant == _tenant_of(self._last_paused[0])
            self._open(tenant if is_alone else EVERYONE, cause, seconds)
        self._last_paused = call.sender, self._clock()

    def _failed(self, call: Call, probed: _Stop | None) -> None:
        own_fault = call.status in OWN_FAULTS
        self._lead -= not own_fault
        if probed:
            self._reopen(call, probed, "breaker_open", min(2 * probed.seconds, self._longest_wait))
        if self._scope_of(call.sender) in self._stops:
            return
        if len(self._failed_since_success) < MOST_REMEMBERED:
            self._failed_since_success.add(call.sender)
        # When a rush ends, its few timeouts come in last and alone. Most calls did well meanwhile.
        if self._lead - call.lead_then <= WINDOW_CALLS:
            if not own_fault and call.sender not in self._failed_in_window:
                self._note_in_window(self._clock(), call.sender, True)
            self._open_in_an_outage(call.status)

    def _note_in_window(self, now: float, sender: Hashable, failed: bool) -> None:
        window = self._window
        window.append((now, sender, failed))
        if failed:
            self._failed_in_window.add(sender)
        while len(window) > WINDOW_CALLS and window[0][0] < now - WINDOW_SECONDS:
            _, sender, failed = window.popleft()
            if failed:
                self._failed_in_window.discard(sender)

    def _open_in_an_outage(self, status: str) -> None:
        """For all, if the calls show an outage even without the tenant that fails the most."""
        failed, run = self._failed_in_window, self._failed_since_success
        if len(run) < LONGEST_RUN and 2 * len(failed) < max(FEWEST_CALLS, len(self._window)):
            return
        # Errors come back sooner than answers, so calls that have only just begun count as well.
        recently = self._clock() - WINDOW_SECONDS
        young = [each.sender for each in self._in_flight if each.began >= recently]
        if not _is_outage(len(self._window), len(failed), len(run), len(young)):
            return
        [(worst, _)] = Counter(map(_tenant_of, failed | run)).most_common(1)
        evidence = [sender for _, sender, _ in self._window], failed, run, young
        its = [sum(_tenant_of(sender) == worst for sender in each) for each in evidence]
        if _is_outage(*(len(each) - own for each, own in zip(evidence, its, strict=True))):
            log.warning("%s keeps failing (%s): breaker open", self.name, status)
            self._open(EVERYONE, "breaker_open", FIRST_WAIT_SECONDS)
        elif _is_outage(*its):
            whose = f" for tenant {worst!r}" if worst else ""
            log.warning("%s keeps failing (%s): breaker open%s", self.name, status, whose)
            self._open(worst, "breaker_open", FIRST_WAIT_SECONDS)
            self._window = deque(each for each in self._window if _tenant_of(each[1]) != worst)
            for senders in (failed, run):
                senders -= {sender for sender in senders if _tenant_of(sender) == worst}

    def _reopen(self, probe: Call, probed: _Stop, cause: str, seconds: float) -> None:
        """The tenant whose probe failed makes the next one for itself alone. Its requests may be
        at fault, and it could otherwise keep the breaker open by always being the first to ask."""
        if probed is self._stops.get(EVERYONE):
            self._open(EVERYONE, cause, seconds)
        self._open(_tenant_of(probe.sender), cause, seconds)

    def _open(self, scope: Hashable, cause: str, seconds: float) -> None:
        self._stopped_at, seconds = self._clock(), min(seconds, LONGEST_PAUSE_SECONDS)
        stop = self._stops.setdefault(scope, _Stop(cause, 0, -math.inf))
        if (until := self._stopped_at + seconds) > stop.until:
            stop.cause, stop.seconds, stop.until = cause, seconds, until
        if scope is EVERYONE:
            self._stops = {EVERYONE: stop}
        elif len(self._stops) > MOST_REMEMBERED:
            del self._stops[next(each for each in self._stops if each is not EVERYONE)]


def _is_outage(ended: int, failures: int, in_a_run: int, young: int) -> bool:
    is_half = ended >= FEWEST_CALLS and 2 * failures >= ended + young
    return is_half or in_a_run >= LONGEST_RUN > young
