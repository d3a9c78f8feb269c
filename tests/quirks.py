"""The odd things that real providers do, for the simulated one to do on cue.

A quirk is given the request and the completion that would have been sent, and makes the response.
"""

import asyncio
from contextlib import suppress

from aiohttp import web
from msgspec import json

from tiergate.sandbox.provider import json_response


def refusing(status, headers=None, **error):
    async def quirk(request, completion):
        return json_response({"error": error}, status, headers)

    return quirk


def altering(message=None, choice=None, **body):
    """A 200, with these fields in place of the usual ones."""

    async def quirk(request, completion):
        completion["choices"][0]["message"].update(message or {})
        completion["choices"][0].update(choice or {})
        return json_response(completion | body)

    return quirk


def capping_by(field, uncapped_tokens):
    """It reads its output cap from this field alone, and writes up to the cap."""

    async def quirk(request, completion):
        prompt = completion["usage"]["prompt_tokens"]
        output = (await request.json()).get(field, uncapped_tokens)
        usage = {"prompt_tokens": prompt, "completion_tokens": output}
        return json_response(completion | {"usage": usage})

    return quirk


async def wanting_its_reasoning_back(request, completion):
    turns = [each for each in (await request.json())["messages"] if each.get("tool_calls")]
    if not all(turn.get("reasoning_content") for turn in turns):
        return json_response({"error": {"message": "reasoning_content is missing"}}, 400)
    completion["choices"][0]["message"]["reasoning_content"] = "Let me think."
    return json_response(completion)


def padding(seconds, filler=b"\n"):
    """A 200 at once, then only blank lines for that long, then the answer."""

    async def quirk(request, completion):
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        with suppress(ConnectionError):
            await response.prepare(request)
            for _ in range(int(seconds * 50)):
                await response.write(filler)
                await asyncio.sleep(1 / 50)
            await response.write(json.encode(completion))
        return response

    return quirk


def held_until(released):
    """The answer waits until the test sets this `threading.Event`."""

    async def quirk(request, completion):
        await asyncio.to_thread(released.wait, 60)
        return json_response(completion)

    return quirk


async def hanging_up(request, completion):
    request.transport.abort()
    return web.Response()
