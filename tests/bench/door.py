"""The door's latency, CPU and streams, on a real broker and worker: `python -m tests.bench.door`.

`--litellm` names the `litellm` command of an environment that has LiteLLM's proxy.
"""

import asyncio
import json
import os
import resource
import secrets
import signal
import subprocess
import time
from contextlib import asynccontextmanager, suppress

import aiohttp
import numpy as np
import psutil
import typer
import uvloop
from aiohttp import web

from tests.bench.load import cpu_seconds
from tests.harness import Pipeline, scratch_broker
from tiergate.client import AsyncClient
from tiergate.sandbox.broker import free_port
from tiergate.settings import Settings

FAQ = "运费多少？"
KEY = f"sk-{secrets.token_hex(24)}"
CHAT = {"model": "tiergate", "messages": [{"role": "user", "content": FAQ}]}
ROUNDS = 3
# LiteLLM cannot serve 200 requests a second on one core, so both sides are also driven by this many
# callers, each in a loop.
CALLERS = 8
# Without these, LiteLLM fetches each of these files from the internet.
LOCAL = "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS AUTOROUTER_PRESETS BLOG_POSTS POLICY_TEMPLATES"
LITELLM_OFFLINE = {f"LITELLM_LOCAL_{name}": "True" for name in LOCAL.split()} | {
    "LITELLM_TELEMETRY_DISABLED": "True",
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOG": "ERROR",
}


def start_door(pipeline):
    port = free_port()
    door = pipeline.spawn("serve", "--port", str(port), serve__keys__default=KEY)
    door.url, door.pid = f"http://127.0.0.1:{port}", door.popen.pid
    return door.wait_for("the door is open")


def session():
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        headers={"Authorization": f"Bearer {KEY}"},
        timeout=aiohttp.ClientTimeout(),
        raise_for_status=True,
    )


async def post(http, url, body):
    async with http.post(url, json=body) as response:
        return await response.json()


async def at_rate(call, rate, seconds):
    """Each call's milliseconds. None waits for the one before it."""

    async def timed():
        began = time.perf_counter()
        await call()
        return (time.perf_counter() - began) * 1000

    began, calls = time.perf_counter(), []
    for number in range(int(rate * seconds)):
        await asyncio.sleep(began + number / rate - time.perf_counter())
        calls.append(asyncio.create_task(timed()))
    return await asyncio.gather(*calls)


async def in_loops(call, count):
    async def caller():
        return [await call() for _ in range(count // CALLERS)]

    return [
        one for many in await asyncio.gather(*(caller() for _ in range(CALLERS))) for one in many
    ]


async def microseconds_each(pid, calls):
    before = cpu_seconds([pid])
    count = len(await calls)
    return (cpu_seconds([pid]) - before) / count * 1e6


async def latency(pipeline, door, rate, seconds):
    """The ways take turns, so that a change in the machine's load falls on each alike."""
    async with session() as http, AsyncClient(Settings(kafka=pipeline.kafka)) as client:
        ways = {
            "straight to Kafka": lambda: client.ask(FAQ),
            "/v1/messages": lambda: post(http, f"{door.url}/v1/messages", {"text": FAQ}),
            "/v1/chat/completions": lambda: post(http, f"{door.url}/v1/chat/completions", CHAT),
        }
        assert (await client.ask(FAQ)).source == "faq"
        times = {name: [] for name in ways}
        for call in ways.values():
            await at_rate(call, rate, 3)
        for _ in range(ROUNDS):
            for name, call in ways.items():
                times[name] += await at_rate(call, rate, seconds)
    straight = np.median(times["straight to Kafka"])
    for name, its in times.items():
        p50, p99 = np.percentile(its, [50, 99])
        print(f"{name}: p50 {p50:.1f} ms ({p50 - straight:+.1f}), p99 {p99:.1f} ms")


@asynccontextmanager
async def litellm_proxy(command, folder):
    """Yields its address, its process id, and the calls that its one simulated provider got."""
    calls, provider_port, port = [], free_port(), free_port()

    async def complete(request):
        calls.append(await request.json())
        choice = {"index": 0, "message": {"role": "assistant", "content": "Free from ¥99."}}
        usage = {"prompt_tokens": 9, "completion_tokens": 5, "total_tokens": 14}
        head = {"id": "1", "object": "chat.completion", "created": 0, "model": "small"}
        choices = [choice | {"finish_reason": "stop"}]
        return web.json_response(head | {"choices": choices, "usage": usage})

    provider = web.Application()
    provider.router.add_post("/chat/completions", complete)
    await (runner := web.AppRunner(provider)).setup()
    await web.TCPSite(runner, "127.0.0.1", provider_port).start()
    model = {"model": "openai/small", "api_base": f"http://127.0.0.1:{provider_port}"}
    config = {
        "model_list": [{"model_name": "tiergate", "litellm_params": model | {"api_key": "none"}}],
        "litellm_settings": {"cache": True, "cache_params": {"type": "local"}},
        "general_settings": {"master_key": KEY},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    options = ["--config", "litellm.yaml", "--host", "127.0.0.1", "--port", str(port)]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), **LITELLM_OFFLINE}
    with (folder / "litellm.log").open("w") as log:
        proxy = await asyncio.create_subprocess_exec(
            command, *options, cwd=folder, env=env, stdout=log, stderr=subprocess.STDOUT
        )
    try:
        while not any(c.status == "LISTEN" for c in psutil.Process(proxy.pid).net_connections()):
            await asyncio.sleep(0.5)
            assert proxy.returncode is None, (folder / "litellm.log").read_text()
        yield f"http://127.0.0.1:{port}", proxy.pid, calls
    finally:
        with suppress(ProcessLookupError):
            proxy.kill()
        await proxy.wait()
        await runner.cleanup()


async def cpu(pipeline, door, rate, seconds, litellm):
    async with session() as http, litellm_proxy(litellm, pipeline.folder) as (url, pid, calls):

        def ours():
            return post(http, f"{door.url}/v1/chat/completions", CHAT)

        def theirs():
            return post(http, f"{url}/v1/chat/completions", CHAT)

        await theirs()
        await asyncio.sleep(1)
        await asyncio.gather(in_loops(ours, 200), in_loops(theirs, 40))
        misses, rows = len(calls), []
        for _ in range(ROUNDS):
            paced = await microseconds_each(door.pid, at_rate(ours, rate, seconds))
            looped = await microseconds_each(door.pid, in_loops(ours, 600))
            rows.append((paced, looped, await microseconds_each(pid, in_loops(theirs, 120))))
        assert len(calls) == misses, "LiteLLM missed its cache"
    paced, looped, peer = np.median(rows, axis=0)
    print(f"LiteLLM's proxy on a cache hit, {CALLERS} callers: {peer:,.0f} µs a request")
    print(f"The door, {CALLERS} callers: {looped:,.0f} µs ({peer / looped:.1f}× less)")
    print(f"The door at {rate} a second: {paced:,.0f} µs ({peer / paced:.1f}× less)")


async def streams(pipeline, count):
    """Each conversation gets three replies. The door is killed while the second ones come, and
    each stream resumes at a door that starts only then."""
    doors, heard, open_now = [start_door(pipeline)], [[] for _ in range(count)], set()
    has_next_door = asyncio.Event()

    async def follow(http, number):
        last_id = ""
        for door in range(2):
            url = f"{doors[door].url}/v1/conversations/stream-{number}/events"
            with suppress(aiohttp.ClientError):
                async with http.get(url, headers={"Last-Event-ID": last_id}) as response:
                    open_now.add((door, number))
                    while frame := await response.content.readuntil(b"\n\n"):
                        fields = dict(line.partition(b": ")[::2] for line in frame.split(b"\n"))
                        if frame.endswith(b"\n\n") and b"data" in fields:
                            last_id = fields[b"id"].decode()
                            heard[number].append(json.loads(fields[b"data"])["id"])
            await has_next_door.wait()

    async def until(check):
        async with asyncio.timeout(90):
            while not check():
                await asyncio.sleep(0.02)

    def megabytes():
        return psutil.Process(doors[-1].pid).memory_info().rss / 1e6

    async with session() as http, AsyncClient(Settings(kafka=pipeline.kafka)) as client:

        def turn(name):
            ids = ({"id": f"{name}-{n}", "conversation_id": f"stream-{n}"} for n in range(count))
            return asyncio.gather(*(client.ask(FAQ, **each) for each in ids))

        idle = megabytes()
        followers = [asyncio.create_task(follow(http, number)) for number in range(count)]
        await until(lambda: len(open_now) == count)
        await turn("a")
        await until(lambda: all(heard))
        busy, second = megabytes(), turn("b")
        await until(lambda: sum(map(len, heard)) > count)
        doors[0].stop(signal.SIGKILL)
        await second
        # These are published twice, and must be heard once.
        await turn("a")
        missed = 2 * count - sum(map(len, heard))
        doors.append(await asyncio.to_thread(start_door, pipeline))
        began = time.monotonic()
        has_next_door.set()
        await until(lambda: all(len(each) >= 2 for each in heard) and len(open_now) == 2 * count)
        resumed = time.monotonic() - began
        await turn("c")
        await until(lambda: all(f"c-{n}" in each for n, each in enumerate(heard)))
        busy = max(busy, megabytes())
        for follower in followers:
            follower.cancel()
    wrong = sum(each != [f"{name}-{n}" for name in "abc"] for n, each in enumerate(heard))
    print(
        f"{count:,} streams: {busy:.0f} MB ({idle:.0f} MB with none). {missed:,} events came with "
        f"no door up. All resumed in {resumed:.1f} s; {wrong} lost, repeated or reordered one"
    )


def main(
    rows: str = "latency,cpu,streams",
    rate: int = 200,
    seconds: float = 5,
    count: int = 5000,
    litellm: str = "",
):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with (
        scratch_broker() as broker,
        Pipeline(broker.address, broker.folder, kafka__partitions=4) as pipeline,
    ):
        pipeline.start_worker()
        door = start_door(pipeline)
        if "latency" in rows:
            uvloop.run(latency(pipeline, door, rate, seconds))
        if "cpu" in rows and litellm:
            uvloop.run(cpu(pipeline, door, rate, seconds, litellm))
        assert door.stop() == 0, door.output()
        if "streams" in rows:
            uvloop.run(streams(pipeline, count))


if __name__ == "__main__":
    typer.run(main)
