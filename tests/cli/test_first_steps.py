"""The commands that a new user runs first."""

import json
import os
import subprocess
import sys

import pytest

from tests.compatibility import find_differences
from tests.harness import TIERGATE, variables
from tests.upgrade.scenario_0_4_0 import read_sample
from tiergate.sandbox.broker import free_port


def tiergate(folder, *arguments, **settings):
    env = os.environ | variables(**settings)
    return subprocess.run(
        [*TIERGATE, *arguments], cwd=folder, env=env, capture_output=True, text=True
    )


def test_send_prints_each_reply_in_the_files_order(running, tmp_path):
    file = tmp_path / "messages.csv"
    rows = "Chats\r\nText;Customer ID\r\nwhere is my order;c2\r\n\r\n运费多少;\r\n"
    file.write_text(rows, encoding="utf-8-sig")
    first, second = map(json.loads, running.command("send", file, "--json").stdout.splitlines())
    assert "20270102011" in first["text"] and second["intent"] == "shipping_fee"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["init", "."], "tiergate.toml exists already"),
        (["run"], "tiergate init DIR"),
        (["run", "--only", "embedd"], "there is no stage embedd"),
        (["run", "--config", "nowhere.toml"], "nowhere.toml: No such file"),
        (["ask", "hi"], "start `tiergate run` first"),
        (["ask", "长" * 9000], "length <= 8000"),
        (["send", "twice.jsonl"], "line 2: line 1 has the id 7 too"),
    ],
)
def test_an_error_is_one_line(tmp_path, arguments, message):
    (tmp_path / "tiergate.toml").write_text(f"kafka.embedded.port = {free_port()}")
    (tmp_path / "twice.jsonl").write_text('{"id": 7, "text": "hi"}\n' * 2)
    result = tiergate(tmp_path, *arguments)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert line.startswith("tiergate: ") and message in line


def test_help_loads_nothing_heavy():
    check = "import sys, tiergate.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    assert {"numpy", "pydantic", "faust", "aiohttp", "aiokafka"}.isdisjoint(loaded)


def test_the_demo_keeps_its_bounds_and_ignores_a_real_deployments_variables(tmp_path):
    elsewhere = {"kafka__prefix": "production", "budget__escalation__rate": 1}
    result = tiergate(tmp_path, "demo", "--pace", "0.15", "--peak", "200", "--json", **elsewhere)
    assert result.returncode == 0, result.stderr
    turns = {each.partition("\n")[0]: each for each in result.stderr.split("\n› ")}
    assert "Cancel order 20270102002" in turns["20270102002"]
    assert "+ cancel_order" not in turns["20270102002"]
    assert "is cancelled" in turns["yes"] and "+ cancel_order" in turns["yes"]
    report = json.loads(result.stdout)
    (recorded,) = read_sample("printed")["demo"]
    volatile_paths = ["/*/*", "/*_request", "/*by_*", "/models", "/latency"]
    assert list(find_differences(recorded, report, volatile_paths)) == []
    total, escalation = report["total"], report["lanes"][0]
    sources = [
        total[name] for name in ("faq", "exact_cache", "semantic_cache", "small", "large", "human")
    ]
    assert all(sources) and total["requests"] == sum(sources) > 100
    assert escalation["bound"] == int(0.05 * total["requests"] + 50)
    assert all(lane["calls"] <= lane["bound"] for lane in report["lanes"])
    assert 0 < total["cost"] < report["savings"]["cost_if_all_large"]
    assert list(tmp_path.iterdir()) == []
