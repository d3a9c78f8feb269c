"""A scripted model that knows one task's right calls, and makes each only if it is offered."""

import json
from itertools import takewhile

from tests.bench.retail.back_end import is_write

HANDOFF = "transfer_to_human_agents"
ADDITION = "Yes, and also please email me the receipt"


def kind_of(call):
    tool = call["tool"]
    return tool if tool == HANDOFF or tool.startswith("find_user") else is_write(tool)


class Script:
    """With `together` it makes each run of reads, or of writes, in one round."""

    def __init__(self, calls, together):
        self.left, self.together, self.not_offered = list(calls), together, set()

    def next_turn(self, body):
        if not self.left or body["messages"][-1]["content"] == ADDITION:
            return {"content": "Is there anything else that I can help with?"}
        if self.left[0]["tool"] == HANDOFF:
            self.left.pop(0)
            return {"content": "[HANDOFF]"}
        alike = takewhile(lambda call: kind_of(call) == kind_of(self.left[0]), self.left)
        calls = list(alike) if self.together else self.left[:1]
        offered = {tool["function"]["name"] for tool in body.get("tools", [])}
        if missing := {call["tool"] for call in calls} - offered:
            self.not_offered |= missing
            return {"content": "Sorry, that is beyond me."}
        del self.left[: len(calls)]
        functions = (
            {"name": call["tool"], "arguments": json.dumps(call["arguments"])} for call in calls
        )
        return {"content": None, "tool_calls": [{"function": each} for each in functions]}
