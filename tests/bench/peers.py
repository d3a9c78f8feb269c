"""semantic-router, GPTCache and LiteLLM glued together. sale.py runs it in their own environment.

They get the pack's examples, Tiergate's own integer ONNX encoder, and the same providers and shop.
In their favour: texts are embedded in batches, once for both router and cache, a repeat is not
embedded again, and they have no Kafka, conversations, audit log or budget to keep.
"""

import asyncio
import json
import os
import re
import sys
import tempfile
import time
from importlib.metadata import version

os.environ.update(
    LITELLM_LOCAL_MODEL_COST_MAP="True", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"
)

import aiohttp
from gptcache import Cache, Config
from gptcache.adapter.api import get, put
from gptcache.manager import manager_factory
from gptcache.processor.pre import get_prompt
from gptcache.similarity_evaluation import SearchDistanceEvaluation
from litellm import Router
from semantic_router import IndexedRouter, Route
from semantic_router.encoders import DenseEncoder

from tiergate.embedding.encoder import load_encoder

IN_FLIGHT = 32
EMBEDDED_AT_ONCE = 500
# GPTCache scores 1 - d/4, where d is the squared distance of unit vectors: this is cosine 0.95.
CACHE_THRESHOLD = 0.975

brief = json.load(sys.stdin)
encoder, vectors = load_encoder(), {}


def embed(texts):
    if new := [text for text in dict.fromkeys(texts) if text not in vectors]:
        vectors.update(zip(new, encoder.encode(new), strict=True))
    return [vectors[text] for text in texts]


class SharedEncoder(DenseEncoder):
    def __call__(self, docs):
        return [vector.tolist() for vector in embed(docs)]

    async def acall(self, docs):
        return self(docs)


class Glued:
    def __init__(self, folder):
        self.intents = brief["intents"]
        routes = [
            Route(name=name, utterances=each["examples"]["zh"] + each["examples"]["en"])
            for name, each in self.intents.items()
        ]
        self.router = IndexedRouter(encoder=SharedEncoder(name="shared"), routes=routes)
        self.cache = Cache()
        self.cache.init(
            pre_embedding_func=get_prompt,
            embedding_func=lambda text, **_: embed([text])[0],
            data_manager=manager_factory(
                "sqlite,faiss", folder, 100_000, vector_params={"dimension": encoder.width}
            ),
            similarity_evaluation=SearchDistanceEvaluation(),
            config=Config(similarity_threshold=CACHE_THRESHOLD),
        )
        self.models = Router(
            [
                {
                    "model_name": size,
                    "litellm_params": {
                        "model": f"openai/{size}",
                        "api_base": url,
                        "api_key": "none",
                    },
                }
                for size, url in brief["urls"].items()
            ]
        )

    async def answer(self, session, text, customer, history):
        """The message's tier, its intent, and what answered it."""
        intent = self.intents.get(name := (await self.router.acall(text)).name)
        tier = intent["tier"] if intent else "large"
        if tier in ("faq", "human"):
            return tier, name, tier
        shareable = intent and intent["scope"] == "shared"
        if shareable and get(text, cache_obj=self.cache):
            return tier, name, "cache"
        prompt = brief["prompt"] + (f"<facts>{intent['answer']['en']}</facts>" if intent else "")
        for tool in intent["tools"][:1] if intent else ():
            order = re.search(r"20\d{9}", text)
            call = {"tool": tool, "tenant": "peers", "customer_id": customer, "context": {}}
            call |= {"arguments": {"order_id": order[0]} if order else {}, "idempotency_key": None}
            async with session.post(brief["shop"], json=call) as response:
                result = await response.text() if response.ok else "{}"
            prompt += f'<result tool="{tool}">{result}</result>'
        messages = [{"role": "system", "content": prompt}, *history]
        messages.append({"role": "user", "content": text})
        completion = await self.models.acompletion(model=tier, messages=messages)
        if shareable:
            put(text, completion.choices[0].message.content, cache_obj=self.cache)
        return tier, name, tier

    async def serve(self, messages):
        async def one_of_the_lanes(session):
            for at, message in waiting:
                if at % EMBEDDED_AT_ONCE == 0:
                    embed([text for text, *_ in messages[at : at + EMBEDDED_AT_ONCE]])
                answers[at] = await self.answer(session, *message)

        waiting, answers = enumerate(messages), [None] * len(messages)
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(one_of_the_lanes(session) for _ in range(IN_FLIGHT)))
        return answers


async def main(glued):
    await glued.serve(brief["warm_up"])
    began = time.process_time()
    answers = await glued.serve(brief["messages"])
    names = ("litellm", "semantic-router", "gptcache")
    result = {
        "microseconds": (time.process_time() - began) / len(answers) * 1e6,
        "answers": answers,
        "versions": ", ".join(f"{name} {version(name)}" for name in names),
    }
    print(json.dumps(result))


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(main(glued := Glued(scratch)))
    # It would otherwise save itself at exit, when its folder has gone.
    glued.cache.data_manager.close = lambda: None
