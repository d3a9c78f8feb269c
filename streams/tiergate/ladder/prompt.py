"""What a model is shown."""

from collections.abc import Sequence

from tiergate.core.arrivals import SHOWN, recent_turns
from tiergate.core.events import Turn
from tiergate.core.message import Message, Result, Route
from tiergate.core.ports import Json
from tiergate.ladder.briefing import briefing
from tiergate.ladder.case import Case
from tiergate.ladder.handing_off import INSTRUCTION
from tiergate.ladder.tool_notes import tool_notes
from tiergate.policy.policy import Policy
from tiergate.text.language_tags import language_name

FROM_A_PERSON = "[Written by a member of our staff]"


def system_prompt(
    message: Message, route: Route, policy: Policy, results: Sequence[Result] = ()
) -> str:
    """The fixed part comes first, where a provider's prefix cache can reuse it."""
    language = message.language
    parts = [policy.pack.general.prompt, INSTRUCTION, f"Reply in {language_name(language)}."]
    parts += briefing(route, policy, language)
    parts += tool_notes(message, results)
    return "\n\n".join(parts)


def chat_turns(prompt: str, history: list[Turn], text: str) -> list[Json]:
    earlier = map(_as_chat_turn, recent_turns(history, SHOWN)) if history else ()
    return [{"role": "system", "content": prompt}, *earlier, {"role": "user", "content": text}]


def _as_chat_turn(turn: Turn) -> Json:
    text = f"{FROM_A_PERSON} {turn.text}" if turn.role == "agent" else turn.text
    return {"role": "user" if turn.is_customers else "assistant", "content": text}


def prompt_for(case: Case) -> str:
    return system_prompt(case.message, case.route, case.policy, case.known)


def turns_for(case: Case, advice: Sequence[str] = ()) -> list[Json]:
    prompt = "\n\n".join([prompt_for(case), *advice])
    return chat_turns(prompt, case.message.history, case.message.text)
