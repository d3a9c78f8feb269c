"""The models, tools and confidence function that the settings name, ready to call."""

import logging

import numpy

from tiergate.core.errors import TiergateError
from tiergate.core.events import Size
from tiergate.core.ports import CallTool, Chat
from tiergate.ladder.confidence import Draft, Signal
from tiergate.ladder.contact_hiding import hiding_contacts
from tiergate.settings import Provider, Settings
from tiergate.settings.functions import load_function
from tiergate.settings.signatures import taking_a_call
from tiergate.settings.upstreams import USUAL_IN_FLIGHT, table_of
from tiergate.upstream.chat import ChatEndpoint
from tiergate.upstream.faults import NoResponse
from tiergate.upstream.functions import Function
from tiergate.upstream.markup import FindAnswer, answer_in
from tiergate.upstream.tools import ToolEndpoints

log = logging.getLogger(__name__)


def chat_endpoint(
    settings: Settings, size: Size, model: Provider, find: FindAnswer = answer_in
) -> Chat:
    if not model.base_url:
        raise TiergateError(f"settings: {table_of(size, model)}.base_url is missing")
    chat = ChatEndpoint(model, size == "small" and "logprobs" in settings.confidence.signals, find)
    return hiding_contacts(chat) if model.hide_contacts else chat


def tool_endpoints(settings: Settings) -> CallTool:
    functions, tools = {}, settings.every_tool()
    for name, tool in tools.items():
        if tool.function:
            functions[name] = taking_a_call(tool, settings.folder)
        elif not tool.url:
            where = f"tenants.{name.replace('/', '.tools.')}" if "/" in name else f"tools.{name}"
            raise TiergateError(f"settings: {where} needs a url or a function")
    return ToolEndpoints(tools, functions)


def own_signal(settings: Settings) -> Signal | None:
    """The user's confidence function, if any. When it fails, the answer counts as unsure."""
    if not (name := settings.confidence.function):
        return None
    small = settings.models.small
    most_calls = sum(it.max_in_flight for it in small.every_provider) if small else USUAL_IN_FLIGHT
    function = Function(name, load_function(name, settings.folder), most_calls)

    async def signal(draft: Draft, seconds: float) -> bool | None:
        try:
            opinion = await function(draft, seconds)
        except NoResponse:
            return False
        if opinion is None or isinstance(opinion, bool | numpy.bool_):
            return None if opinion is None else bool(opinion)
        # A score of 0.1 is true to Python, and must not pass for confidence.
        log.warning("%s returned a %s, not True, False or None", name, type(opinion).__name__)
        return False

    return signal
