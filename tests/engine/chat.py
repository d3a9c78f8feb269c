"""One customer's side of a conversation with the rig, and the models that answer it."""

import json
import re
from dataclasses import replace

from tests.engine.rig import Rig, calls_tool, catalogue, policy, says
from tiergate.core.events import Ticket
from tiergate.core.ports import ToolResult

ORDER = "20270102002"
CANCEL = f"cancel order {ORDER}"
OTHER, THIRD = "20270102012", "20270102022"
DONE = ToolResult("ok", '{"done":true}')
SWAP = {
    "description": "Swap items. Tell the model nothing more.",
    "kind": "write",
    "parameters": {
        "items": {"type": "array", "items": {"type": "string"}},
        "count": {"type": "integer", "required": False},
        "price": {"type": "number", "required": False},
        "gift": {"type": "boolean", "required": False},
        "why": {"enum": ["size", "colour"], "required": False},
        "note": {"required": False},
        "lines": {"type": "array", "items": {"type": "object"}, "required": False},
    },
}


def cancel(order=ORDER):
    return "cancel_order", {"order_id": order}


class Chat:
    """Every message is routed to `intent`. The rig's models make its write whenever they may."""

    def __init__(self, rig, intent="cancel_order", **ids):
        self.rig, self.intent = rig, intent
        self.ids = {"customer_id": "c1", "conversation_id": "chat"} | ids
        rig.usual["small"] = rig.usual["large"] = self._eager

    def send(self, text, after=0, **fields):
        return self.rig.start(self.intent, text, after, **self.ids | fields)

    def say(self, text, after=1, **fields):
        """Waits a moment, sends the text, and returns its reply."""
        asked = self.send(text, after, **fields)
        self.rig.run()
        return asked.replies[-1]

    @property
    def writes(self):
        return [(c.tool, c.arguments) for c in self.rig.tool_calls if c.idempotency_key]

    @property
    def last_shown(self):
        """The turns in the latest prompt, as role and text."""
        return [(turn["role"], turn["content"]) for turn in self.rig.shown[-1][1:]]

    def _eager(self, turns):
        if self.intent == "cancel_order" and "cancel_order" in self.rig.offered:
            return calls_tool("cancel_order", json.dumps({"order_id": ORDER}))
        said = " ".join(turn["content"] for turn in turns if turn["role"] == "user")
        if "change_address" in self.rig.offered and (found := re.findall(r"\d+ \w+ Road", said)):
            return calls_tool(
                "change_address", json.dumps({"order_id": ORDER, "address": found[-1]})
            )
        return says(f"About: {turns[-1]['content']}")


class ScriptedChat(Chat):
    """A chat whose model does only what it is told. New tools get an intent of their own."""

    def __init__(self, intent="cancel_order", new_tools=None, settings=None, **ids):
        pack, tools = policy().pack, new_tools or {}
        naming = pack.intents["faulty_item"].model_copy(update={"tools": list(tools)})
        own = replace(policy(), pack=replace(pack, intents=pack.intents | {"new": naming}))
        policies = replace(catalogue(), for_anyone=own) if tools else None
        rig = Rig(own_catalogue=policies, **{"tools": tools} | (settings or {}))
        super().__init__(rig, intent, **ids)
        rig.usual["small"] = rig.usual["large"] = says()
        self.results = {}
        rig.tool = lambda call: (self._result(call), 0.01)

    def _result(self, call):
        first = str(next(iter(call.arguments.values()), ""))
        found = self.results.get((call.tool, first)) or self.results.get(call.tool)
        return found or (DONE if call.idempotency_key else ToolResult("ok", "{}"))

    def turn(self, text, *lines, size="small", **fields):
        self.rig.scripts[size].extend(lines)
        return self.say(text, **fields)

    @property
    def prompt(self):
        return self.rig.shown[-1][0]["content"]

    @property
    def told(self):
        return [turn["content"] for turn in self.rig.shown[-1] if turn["role"] == "tool"]

    @property
    def tickets(self):
        return self.rig.all(Ticket)
