"""No text can stall a process. Limits are in CPU time, so the machine's load does not matter."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests import regex_audit
from tests.engine.rig import policy
from tests.regex_audit import find_slow_input, measure_cpu_seconds
from tiergate.core.arrivals import Arrival, ReturnAddress
from tiergate.core.errors import TiergateError
from tiergate.core.events import MAX_TEXT_CHARACTERS, Request, Turn
from tiergate.core.message import Message
from tiergate.engine.normalise import read
from tiergate.ladder.arguments import BadArguments, Signature
from tiergate.ladder.contact_hiding import Placeholders
from tiergate.policy.rules import rules_of
from tiergate.settings import Tool
from tiergate.text.links import LinkFilter
from tiergate.text.structured_masking import mask_payload

EXPONENTIAL_PATTERN = "(a+)+b"
# Each call below takes under 0.1 s.
CPU_LIMIT_SECONDS = 10


def test_every_pattern_in_the_package_is_linear():
    command = [sys.executable, "-m", regex_audit.__name__]
    audit = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert audit.returncode == 0, audit.stderr
    *faults, summary = audit.stdout.splitlines()
    assert faults == []
    assert int(summary.split()[0]) > 300


@pytest.mark.parametrize("source", [r"\s*\[ref", r"title:(.+?) *$", r"(?:\[(?:a|\w)\])+$"])
def test_audit_detects_a_superlinear_pattern(monkeypatch, source):
    monkeypatch.setattr(regex_audit, "MAX_SECONDS_PER_CHARACTER", 1e-6)
    monkeypatch.setattr(regex_audit, "MIN_LIMIT_SECONDS", 0.1)
    assert find_slow_input(re.compile(source))


def build_signature(**parameter):
    return Signature("find", Tool(kind="read", description="Finds", parameters={"ids": parameter}))


def test_backtracking_patterns_of_a_pack_or_a_tool_are_linear():
    pack = policy().pack
    general = pack.general.model_copy(update={"sensitive": {"complaint": [EXPONENTIAL_PATTERN]}})
    rules = rules_of(replace(pack, general=general))
    top_level = build_signature(pattern=f"{EXPONENTIAL_PATTERN}|a")
    nested = build_signature(type="array", items={"pattern": EXPONENTIAL_PATTERN})

    def match_all(text):
        assert rules.match(text) is None
        assert not top_level.find(Message(tenant="", id="", text=text, question="", language=""))
        with pytest.raises(BadArguments, match="ids: 'aaa"):
            nested.check(f'{{"ids": ["{text[:900]}"]}}', [])

    text = "a" * MAX_TEXT_CHARACTERS
    assert measure_cpu_seconds(match_all, text, CPU_LIMIT_SECONDS) < CPU_LIMIT_SECONDS


def test_nested_schema_pattern_must_be_re2():
    signature = build_signature(type="array", items={"pattern": r"^[\u4e00-\u9fff]+$"})
    assert signature.check('{"ids": ["红"]}', []) == {"ids": ["红"]}
    with pytest.raises(TiergateError, match=r"tool find: '\(\?!a\)' is not an RE2 pattern"):
        build_signature(type="array", items={"pattern": "(?!a)"})


def process_text(text):
    """Reaches mail-parser-reply, phonenumbers, email-validator, stdnum, OpenCC and fastText."""
    history = [Turn("user", "4111 1111 1111 1111"), Turn("assistant", text)]
    read(Arrival(Request(text, history=history), 0, 0, 0, ReturnAddress()), policy())
    Placeholders([{"role": "user", "content": text}])
    LinkFilter(lambda: text).remove_unknown_links(text)
    mask_payload(text.encode())


@pytest.mark.parametrize(
    "unit",
    [
        *(" ", "\n", "\\", "[a]", "<a ", "a.co/ ", "请 问", "a\u0301", "1 ", "+44 ", "gb82 ", "a@"),
        *("中@文.字 ", "> ", f"On {' ' * 140}1:11:\n", f"From: {'*' * 140} a@b\n"),
    ],
    ids=lambda unit: ascii(unit[:8]),
)
def test_repeated_unit_at_the_accepted_size_is_processed_quickly(unit):
    text = (unit * MAX_TEXT_CHARACTERS)[: MAX_TEXT_CHARACTERS - 1] + "!"
    policy()
    assert measure_cpu_seconds(process_text, text, CPU_LIMIT_SECONDS) < CPU_LIMIT_SECONDS
