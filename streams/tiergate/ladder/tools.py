"""The tools of one request: its intent's reads before the model, and what a model then asks for."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence

from msgspec import json, structs

from tiergate.core.events import Arguments, Write
from tiergate.core.message import Notes, Offer, Result
from tiergate.core.ports import Clock, Json, ToolRequest
from tiergate.ladder.admission import Admission
from tiergate.ladder.arguments import BadArguments, Signature
from tiergate.ladder.breaker import Breaker
from tiergate.ladder.calling import AdmittedTool, Caller
from tiergate.ladder.case import Attempted, Case, NeedsPerson
from tiergate.ladder.offers import format_confirmation, remove_invisible_characters, report_in_words
from tiergate.ladder.reach import may_sign_in, within_reach
from tiergate.policy.phrases import phrase
from tiergate.settings import LadderLimits, Settings, Tool
from tiergate.settings.signatures import described
from tiergate.settings.tools import own_name
from tiergate.text.consent import is_yes
from tiergate.text.own_words import own_words

# A yes that comes later than this after its offer gets the offer again.
OFFER_SECONDS = 1800
MOST_WRITES_AT_ONCE = 16
MOST_OFFER_CHARACTERS = 8_000
# What a conversation carries to its next turn.
MOST_REMEMBERED = 32
MOST_REMEMBERED_CHARACTERS = 48_000


class Toolboxes:
    """Each tenant's toolbox. Tenants share the breaker and places of a top-level tool."""

    def __init__(self, settings: Settings, caller: Caller, clock: Clock) -> None:
        self.admissions: dict[str, Admission] = {}

        def admitted(name: str, label: str, tool: Tool) -> AdmittedTool:
            tool = described(tool, settings.folder)
            self.admissions[label] = Admission(Breaker(f"tool {label}", clock), tool.max_in_flight)
            return AdmittedTool(name, tool, Signature(name, tool), self.admissions[label])

        common = {name: admitted(name, name, tool) for name, tool in settings.tools.items()}
        self._common = Toolbox(common, caller, settings.ladder)
        self._own = {}
        for tenant, its in settings.tenants.items():
            if own := {n: admitted(n, own_name(tenant, n), t) for n, t in its.tools.items()}:
                self._own[tenant] = Toolbox(common | own, caller, settings.ladder)

    def of(self, case: Case) -> Toolbox:
        return self._own.get(case.message.tenant, self._common)


class Toolbox:
    def __init__(
        self, tools: Mapping[str, AdmittedTool], caller: Caller, limits: LadderLimits
    ) -> None:
        self._tools, self._caller, self._limits = tools, caller, limits
        self.settings = {name: tool.settings for name, tool in tools.items()}

    def must_sign_in_elsewhere(self, case: Case) -> bool:
        """True for a guest whose intent needs a customer, unless a tool could sign them in."""
        if case.message.customer is not None or not case.intent:
            return False
        if not any(self.settings[name].needs_customer for name in case.intent.tools):
            return False
        return not any(self.settings[name].signs_in for name in self.within_reach(case))

    def writes_unasked(self, case: Case) -> bool:
        """Whether the intent has a write that needs no yes."""
        own = map(self.settings.__getitem__, case.intent.tools if case.intent else ())
        return any(tool.kind == "write" and not tool.confirm for tool in own)

    def recall(self, case: Case) -> None:
        """Takes up those of the earlier turns' results that are still fresh."""
        for result in case.message.notes.results:
            tool = self._tools.get(result.tool)
            if tool and self._caller.is_fresh(case, tool, result):
                case.recalled.append(structs.replace(result, ahead=False))

    def notes_after(self, case: Case) -> Notes | None:
        """What the conversation should know at its next turn."""
        notes = case.message.notes
        if case.message.conversation_id is None:
            return None
        kept, room, now = list[Result](), MOST_REMEMBERED_CHARACTERS, case.clock()
        for result in reversed(case.known[-MOST_REMEMBERED:]):
            size = len(result.body) + len(json.encode(result.arguments))
            if result.expires_at > now and size <= room:
                kept.insert(0, result)
                room -= size
        done = [each.write for each in case.writes if each.fate == "done"]
        written = [*notes.written, *done][-MOST_WRITES_AT_ONCE:]
        return Notes(kept, written, notes.signed_in, notes.failed_sign_ins)

    async def read_ahead(self, case: Case) -> str | None:
        """Runs the intent's reads whose arguments are at hand. Returns the question that asks for
        a missing one, if the settings have one, it was not the last thing that we said, and the
        message calls for no other answer."""
        message, ready, may_ask = case.message, [], case.route.is_only_about_its_intent
        for name in case.intent.tools if case.intent else ():
            tool, its = self._tools[name], self.settings[name]
            if its.kind != "read" or its.signs_in or (its.personal and message.customer is None):
                continue
            arguments = tool.signature.find(message)
            missing = [its.parameters[n] for n in tool.signature.required if n not in arguments]
            for question in (
                each.ask[message.language] for each in missing if each.ask and may_ask
            ):
                if not (message.history and message.history[-1].text == question):
                    return question
            ready += [] if missing else [(tool, arguments)]
        for tool, arguments in ready:
            await self._caller.read(case, tool, arguments, case.deadline, ahead=True)
        return None

    def within_reach(self, case: Case, has_called: bool = False) -> list[str]:
        return within_reach(case, self.settings, has_called, self._limits.sign_in_attempts)

    def for_models(self, names: Sequence[str]) -> list[Json]:
        return [self._tools[name].signature.for_models for name in names]

    def needs_consent(self, case: Case, name: str) -> bool:
        tool = self.settings[name]
        return tool.kind == "write" and (tool.confirm or self._is_stale(case))

    def report(self, case: Case, with_reasons: bool = True) -> str:
        language = case.message.language
        return report_in_words(case.writes, self.settings, case.policy, language, with_reasons)

    async def run_consented(self, case: Case, offer: Offer) -> bool:
        """Runs the very calls that the customer said yes to. False if that yes has gone stale."""
        if any(write.tool not in self._tools for write in offer.writes):
            raise NeedsPerson("tool_misconfigured")
        came_late = (case.message.received_at - offer.shown_at) / 1000 > OFFER_SECONDS
        if came_late or self._is_stale(case):
            return False
        await self._write_all(case, offer.writes, offer.request_id)
        return True

    async def run_round(
        self, case: Case, requests: Sequence[ToolRequest], offered: Sequence[str], until: float
    ) -> list[str]:
        """Runs what a model asked for at once, and returns what to tell it of each. Writes go last
        and together: none runs, or becomes `case.offer`, unless all of them are well formed."""
        told: dict[int, str] = {}
        reads: dict[int, tuple[AdmittedTool, Arguments]] = {}
        writes: dict[int, Write] = {}
        for at, request in enumerate(requests):
            tool = self._tools.get(request.name) if request.name in offered else None
            if not tool:
                told[at] = _error("this tool is not available now")
            elif tool.settings.kind == "read":
                try:
                    reads[at] = tool, tool.signature.check(request.arguments, ())
                except BadArguments as error:
                    told[at] = _error(str(error))
        told |= await self._read_all(case, reads, until)
        for at, request in enumerate(requests):
            try:
                writes |= {} if at in told else {at: self._as_write(case, request)}
            except BadArguments as error:
                told[at] = _error(str(error))
        asked = [each for each in requests if self._is_write(each.name)]
        repeats = {at for at, each in writes.items() if any(each == w.write for w in case.writes)}
        told |= dict.fromkeys(repeats, _error("this call has just been made; see its result"))
        wanted = _without_repeats([each for at, each in writes.items() if at not in repeats])
        size = sum(len(each.arguments) for each in asked)
        if len(writes) < len(asked):
            fault = "not run, since another write was wrong; ask for all again"
        elif len(wanted) > MOST_WRITES_AT_ONCE or size > MOST_OFFER_CHARACTERS:
            fault = "not run: that is too much at once; ask for some now, and the rest afterwards"
        elif any(self.needs_consent(case, each.tool) for each in wanted):
            case.offer, fault = self._offer(case, wanted), "not run until the customer agrees"
        else:
            await self._write_all(case, wanted, case.message.id)
            for at, write in writes.items():
                told.setdefault(at, next(each.body for each in case.writes if each.write == write))
            fault = ""
        return [told.get(at) or _error(fault) for at in range(len(requests))]

    def _is_write(self, name: str) -> bool:
        return name in self.settings and self.settings[name].kind == "write"

    def _is_stale(self, case: Case) -> bool:
        return case.seconds_old > self._limits.consent_seconds

    def _as_write(self, case: Case, request: ToolRequest) -> Write:
        arguments = self._tools[request.name].signature.check(request.arguments, _all_said(case))
        is_shown = self.needs_consent(case, request.name)
        return Write(
            request.name, remove_invisible_characters(arguments) if is_shown else arguments
        )

    def _offer(self, case: Case, writes: list[Write]) -> Offer:
        """After "yes, and also…", what was agreed to stays in, unless the model has replaced it."""
        message, notes = case.message, case.message.notes
        agreed = notes.dropped.writes if notes.dropped and notes.was_agreed else []
        replaced = list(map(self._subject_of, writes))
        kept = [w for w in agreed if w.tool in self._tools and self._subject_of(w) not in replaced]
        writes = [
            Write(each.tool, remove_invisible_characters(each.arguments))
            for each in (*kept, *writes)
        ]
        tool_names = [write.tool for write in writes]
        follows_unidentified_yes = message.may_be_retry and is_yes(
            own_words(message.text).text, message.question, tool_names
        )
        question = phrase(
            case.policy,
            "confirm_again" if follows_unidentified_yes else "confirm",
            message.language,
        )
        return Offer(
            writes=writes,
            request_id=message.id,
            customer_id=message.customer_id,
            intent=case.route.intent,
            language=message.language,
            text=format_confirmation(writes, self.settings, question, message.language),
            context=message.context,
            excluded_answer=message.question if follows_unidentified_yes else None,
        )

    def _subject_of(self, write: Write) -> object:
        """A tool's first parameter is taken to name what it changes, such as the order."""
        return write.tool, write.arguments.get(next(iter(self.settings[write.tool].parameters), ""))

    async def _read_all(
        self, case: Case, reads: Mapping[int, tuple[AdmittedTool, Arguments]], until: float
    ) -> dict[int, str]:
        """Sign-ins go one by one, so that each is counted. The other reads then go together."""
        told = {}
        for at, (tool, arguments) in reads.items():
            if tool.settings.signs_in and may_sign_in(case, self._limits.sign_in_attempts):
                told[at] = await self._caller.sign_in(case, tool, arguments, until)
            elif tool.settings.signs_in:
                told[at] = _error("too many tries; no one can sign in here any more")
            elif not (case.intent and tool.name in case.intent.tools):
                # The intent's scope was checked against its own tools alone.
                case.is_private = True
        rest = {
            at: self._caller.read(case, *each, until, ahead=False)
            for at, each in reads.items()
            if at not in told
        }
        bodies = await asyncio.gather(*rest.values(), return_exceptions=True)
        for at, body in zip(rest, bodies, strict=True):
            if isinstance(body, BaseException):
                raise body
            told[at] = body
        return told

    async def _write_all(self, case: Case, writes: Sequence[Write], request_id: str) -> None:
        """In order. A refusal stops no other write, and a fault stops all that follow it."""
        before = len(case.writes)
        try:
            for write in writes:
                case.recalled = []
                await self._caller.write(case, self._tools[write.tool], write.arguments, request_id)
        finally:
            case.writes += [Attempted(w, "not_done") for w in writes[len(case.writes) - before :]]


def _without_repeats(writes: list[Write]) -> list[Write]:
    return [write for at, write in enumerate(writes) if write not in writes[:at]]


def _error(words: str) -> str:
    return json.encode({"error": words}).decode()


def _all_said(case: Case) -> Iterator[str]:
    message = case.message
    yield from (message.text, *message.context.values(), message.notes.signed_in or "")
    yield from (turn.text for turn in message.history)
    yield from (result.body for result in case.known)
