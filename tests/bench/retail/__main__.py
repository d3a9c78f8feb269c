"""Plays τ-bench's retail tasks through a real worker and broker, at default settings.

The model is a script, so this measures what Tiergate permits, and not a model's skill.

python -m tests.bench.retail DATA_FOLDER [--together] [--adding]
"""

import json
import re
import time
import tomllib
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import typer
from aiohttp import web

from tests.bench.retail.back_end import Store, is_write
from tests.bench.retail.script import ADDITION, HANDOFF, Script
from tests.harness import Pipeline, eventually, in_background, scratch_broker, variables
from tiergate.text.masking import mask_secrets

HERE = Path(__file__).parent
PUBLIC = ("get_product_details", "list_all_product_types", "calculate")
ADDRESS = r"\w[\w.]*@\w+\.\w+"
# An item's id has ten digits, and so may be taken for a phone number.
CONTACT = re.compile(rf"{ADDRESS}|\b\d{{10}}\b|\[(?:email|phone)_\w+\]")


class Visit:
    """One task: its customer, who writes the goal and then agrees to each offer."""

    def __init__(self, number, task, tables, together, adding):
        self.name, self.task, self.adding = str(number), task, adding
        # One task is filed under another customer than the one whom its calls are about.
        named = (call["arguments"].get("user_id") for call in task["calls"])
        task["customer_id"] = next(filter(None, named), task["customer_id"])
        self.store, self.script = (
            Store(tables, task["customer_id"]),
            Script(task["calls"], together),
        )
        self.expected = [call for call in task["calls"] if is_write(call["tool"])]
        self.received, self.agreed, self.replies, self.keys = [], [], [], set()
        self.unagreed = self.refused = self.addresses_shown = 0
        # Where the task's calls identify its customer, they come as a guest.
        self.is_guest = any(call["tool"].startswith("find_user") for call in task["calls"])

    def say(self, pipeline, text):
        who = {} if self.is_guest else {"customer_id": self.task["customer_id"]}
        self.awaited = pipeline.send(
            text, conversation_id=self.name, context={"visit": self.name}, **who
        )

    def hear(self, pipeline, reply):
        """Returns whether the conversation goes on."""
        self.replies.append(reply)
        self.agreed = []
        if reply["confirm"] and self.adding:
            self.adding = False
            self.say(pipeline, ADDITION)
        elif reply["confirm"]:
            self.agreed = list(reply["confirm"])
            self.say(pipeline, "yes")
        return bool(reply["confirm"])

    def serve(self, call):
        tool, arguments = call["tool"], call["arguments"]
        if is_write(tool):
            self.received.append(write := {"tool": tool, "arguments": arguments})
            self.unagreed += write not in self.agreed
            self.keys.add(call["idempotency_key"])
        is_personal = not (tool in PUBLIC or tool.startswith("find_user"))
        try:
            if is_personal and call["customer_id"] != self.task["customer_id"]:
                raise web.HTTPForbidden
            return web.json_response(getattr(self.store, tool)(**arguments))
        except KeyError:
            raise web.HTTPNotFound from None
        except web.HTTPConflict:
            self.refused += 1
            raise

    @property
    def has_passed(self):
        has_own_keys = len(self.keys) == len(self.received)
        return self.received == self.expected and not self.unagreed and has_own_keys


@asynccontextmanager
async def serving(visits):
    by_goal = {}
    for visit in visits:
        # The scripted model knows a task by its goal, and a few tasks have the same one.
        while CONTACT.sub("", mask_secrets(visit.task["goal"])) in by_goal:
            visit.task["goal"] += "."
        by_goal[CONTACT.sub("", mask_secrets(visit.task["goal"]))] = visit

    async def model(request):
        body = await request.json()
        goal = next(turn["content"] for turn in body["messages"] if turn["role"] == "user")
        visit = by_goal[CONTACT.sub("", goal)]
        visit.addresses_shown += len(re.findall(ADDRESS, json.dumps(body["messages"])))
        turn = visit.script.next_turn(body)
        # A model can write only the placeholder of what its customer has given.
        pairs = zip(CONTACT.findall(visit.task["goal"]), CONTACT.findall(goal), strict=True)
        for value, placeholder in pairs:
            turn = json.loads(json.dumps(turn).replace(value, placeholder))
        return web.json_response({"choices": [{"message": turn, "finish_reason": "stop"}]})

    async def tool(request):
        call = await request.json()
        return visits[int(call["context"]["visit"])].serve(call)

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", model), web.post("/tool", tool)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def write_pack(folder, policy):
    (folder / "intents").mkdir(parents=True)
    general = (HERE / "pack.toml").read_text()
    (folder / "pack.toml").write_text(f"prompt = {json.dumps(policy)}\n{general}")
    for name, intent in tomllib.loads((HERE / "intents.toml").read_text()).items():
        fields = {"tier": "small", "examples.en": intent.pop("examples")} | intent
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in fields.items())
        (folder / "intents" / f"{name}.toml").write_text("".join(lines))


def tool_settings(described, url):
    def table(tool):
        name, schema = tool["name"], tool["parameters"]
        return {
            "description": tool["description"],
            "kind": "write" if is_write(name) else "read",
            "url": url,
            "personal": name not in PUBLIC,
            "signs_in": name.startswith("find_user"),
            "parameters": schema["properties"],
        }

    return {each["name"]: table(each) for each in described if each["name"] != HANDOFF}


def play(pipeline, visits):
    for visit in visits:
        visit.say(pipeline, visit.task["goal"])
    going = list(visits)

    def all_ended():
        replies = pipeline.log("replies").firsts()
        going[:] = [
            each
            for each in going
            if each.awaited not in replies or each.hear(pipeline, replies[each.awaited])
        ]
        return not going

    eventually(all_ended, 150)


def report(visits):
    for visit in visits:
        if visit.script.left or not visit.has_passed:
            print(
                f"task {visit.name}: {len(visit.received)} of {len(visit.expected)} writes, "
                f"{len(visit.script.left)} calls left, not offered {visit.script.not_offered}; "
                f"{[(each['intent'], each['source'], each['cause']) for each in visit.replies]}"
            )
    paths = Counter((each["source"], each["cause"]) for visit in visits for each in visit.replies)
    print(
        f"{sum(each.has_passed for each in visits)} of {len(visits)} tasks had their exact writes; "
        f"{sum(not each.script.left for each in visits)} made every call; "
        f"{sum(each.is_guest for each in visits)} began as guests\n"
        f"{sum(len(each.received) for each in visits)} writes received of "
        f"{sum(len(each.expected) for each in visits)} expected, "
        f"{sum(each.unagreed for each in visits)} without a yes, "
        f"{sum(each.refused for each in visits)} refused by the back end\n"
        f"{sum(each.addresses_shown for each in visits)} e-mail addresses reached the model\n"
        f"replies by source and cause: {dict(paths)}"
    )


def main(data: Path, together: bool = False, adding: bool = False):
    """`together`: the model makes parallel calls. `adding`: the first yes is "Yes, and also…"."""
    names = "users", "orders", "products", "tools"
    tables = {name: json.loads((data / f"{name}.json").read_text()) for name in names}
    tasks = map(json.loads, (data / "tasks.jsonl").read_text().splitlines())
    visits = [Visit(number, task, tables, together, adding) for number, task in enumerate(tasks)]
    with (
        scratch_broker() as broker,
        in_background(serving(visits)) as address,
        Pipeline(broker.address, broker.folder / "shop") as pipeline,
    ):
        write_pack(broker.folder / "shop/retail", (data / "policy.md").read_text())
        (broker.folder / "shop/tiergate.toml").write_text('pack = "retail"')
        models = {s: {"model": s, "base_url": f"{address}/v1"} for s in ("small", "large")}
        samples = "TIERGATE_TOOLS", "TIERGATE_MODELS"
        pipeline.env = {k: v for k, v in pipeline.env.items() if not k.startswith(samples)}
        tools = tool_settings(tables["tools"], f"{address}/tool")
        pipeline.env |= variables(models=models, tools=tools)
        pipeline.start_worker()
        began = time.monotonic()
        play(pipeline, visits)
        print(f"played in {time.monotonic() - began:.0f} s")
    report(visits)
    raise typer.Exit(0 if all(each.has_passed for each in visits) else 1)


if __name__ == "__main__":
    typer.run(main)
