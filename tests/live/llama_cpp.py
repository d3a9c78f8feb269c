"""The whole pipeline against llama.cpp's server and a real model, as both small and large.

    uv pip install gguf
    pytest tests/live/llama_cpp.py -s

It needs `llama-server` on the PATH, and downloads the model (270 MB) once. A plain `pytest` does
not collect this file.
"""

import json
import shutil
import subprocess
from contextlib import suppress
from urllib.request import urlopen

import pytest

from tests.harness import Pipeline, eventually
from tests.live.gguf_model import smollm2
from tiergate.sandbox.broker import free_port

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    assert shutil.which("llama-server"), "install llama.cpp, and put llama-server on the PATH"
    port, log = free_port(), tmp_path_factory.mktemp("llama") / "server.log"
    options = f"--host 127.0.0.1 --port {port} --ctx-size 2048 --parallel 1 --threads 1 --jinja"
    command = ["llama-server", "--model", smollm2(), *options.split()]

    def is_up():
        assert process.poll() is None, log.read_text()
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
            return True

    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as process,
    ):
        try:
            eventually(is_up)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


@pytest.fixture(scope="module")
def live(server, bootstrap, tmp_path_factory):
    settings = {
        "ladder__deadline_seconds": 45,
        "ladder__small_seconds": 25,
        "ladder__replay_share": 1,
        "budget__escalation__burst": 1,
        "budget__escalation__rate": 0,
        # No real answer is this sure, so each one asks for the large model.
        "confidence__min_probability": 0.999,
        "confidence__signals": ["logprobs"],
    }
    for size in ("small", "large"):
        model = {
            "base_url": server,
            "model": size,
            "max_tokens": 80,
            # One sentence, so that a slow machine keeps the deadline.
            "extra_body": {"temperature": 0, "stop": ["."]},
        }
        settings |= {f"models__{size}__{name}": value for name, value in model.items()}
    with Pipeline(bootstrap, tmp_path_factory.mktemp("live"), **settings) as pipeline:
        pipeline.start_worker()
        yield pipeline
        assert pipeline.small.calls == pipeline.large.calls == 0, "a simulated model was called"


def ask(live, text, **fields):
    reply = live.ask(text, **fields)
    calls = live.outcome(reply["id"])["calls"]
    print(f"\n> {text[:60]}\n{reply['text']}\n{reply['source']}, {reply['cause']}: {calls}")
    return reply, calls


def test_an_unsure_answer_escalates_once_then_degrades_and_is_replayed(live):
    reply, (small, large) = ask(live, "what is your return policy")
    assert (reply["source"], reply["reason"]) == ("large", "low_confidence")
    assert 0 < small["probability"] < 0.999 and 0 < small["output_tokens"] <= 80
    (audited,) = [each for each in live.audit("call") if each["id"] == reply["id"]]
    assert 0 < large["cost"] <= audited["reserved"]

    reply, (small,) = ask(live, "where is my order 20270102001", customer_id="c1")
    assert (reply["source"], reply["degraded"], reply["cause"]) == ("small", True, "lane_empty")
    live.first("replay", reply["id"])
    replayed = json.loads(live.command("replay", "--json").stdout)
    print(replayed)
    assert replayed["replayed"] >= 1 and replayed["premium_cost"] > 0


def test_a_hard_question_goes_straight_to_the_large_model(live):
    reply, (large,) = ask(live, "which laptop would you recommend for a student who edits video")
    assert (reply["source"], reply["reason"], large["status"]) == ("large", "large_intent", "ok")


def test_a_context_overflow_is_the_requests_own_fault_and_is_not_retried(live):
    history = [{"role": "user", "text": "so many words " * 500}] * 3
    text = "I would like to know what your return policy is for shoes"
    reply, calls = ask(live, text, history=history)
    assert calls and {call["status"] for call in calls} == {"bad_request"}
    assert len({call["size"] for call in calls}) == len(calls) and reply["degraded"]
