"""Does what docs/getting-started.md tells a reader to, and expects what it shows."""

import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import psutil

from tests.harness import TIERGATE, Process, variables
from tiergate.sandbox.broker import free_port, is_listening

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(?:Save this as `([^`]+)`:\s+)?```(\w+)\n(.*?)```", re.DOTALL)


class Reader:
    def __init__(self, folder):
        self.folder, self.port, self.door_port, self.jobs = folder, free_port(), free_port(), []
        self.env = os.environ | variables(kafka__embedded__port=self.port)

    def type(self, line, expected):
        """Returns what the terminal shows."""
        command, *arguments = shlex.split(line.replace("8000", str(self.door_port)))
        if command == "cd":
            self.folder /= arguments[0]
        elif command == "export":
            self.env |= dict([arguments[0].split("=")])
        elif command == "kill":
            assert self.jobs.pop().stop() == 0
            assert not is_listening(self.door_port if self.jobs else self.port)
        elif arguments[-1] == "&":
            self.jobs.append(Process(arguments[:-1], self.folder, self.env))
            return self.jobs[-1].wait_for(expected[0]).output()
        else:
            program = TIERGATE if command == "tiergate" else [command, "--noproxy", "*"]
            return subprocess.check_output(
                [*program, *arguments], cwd=self.folder, env=self.env, text=True
            )
        return ""

    def check_the_sandbox(self):
        assert "simulated" in self.jobs[0].output()
        family = [top := psutil.Process(self.jobs[0].popen.pid), *top.children(recursive=True)]
        sockets = [each for process in family for each in process.net_connections()]
        listening = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
        assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}

    def run_the_producer(self):
        blocks = BLOCK.findall((ROOT / "docs/events.md").read_text())
        *_, example = next(block for block in blocks if "python" in block)
        code = example.replace("9092", str(self.port))
        printed = subprocess.check_output([TIERGATE[0], "-c", code], text=True, timeout=90)
        assert '"source":"faq"' in printed and "包邮" in printed


def test_the_guide_and_the_producer_work_as_written(tmp_path):
    reader, blocks = Reader(tmp_path), BLOCK.findall((ROOT / "docs/getting-started.md").read_text())
    try:
        for file, _, block in blocks:
            if file:
                reader.check_the_sandbox()
                reader.run_the_producer()
                (reader.folder / file).write_text(block)
                reader.jobs[0].wait_for("the pack now has policy")
                continue
            for typed, *expected in map(str.splitlines, block.split("$ ")[1:]):
                shown = reader.type(typed, expected)
                assert [words for words in expected if words not in shown] == [], shown
    finally:
        for job in reversed(reader.jobs):
            job.stop(signal.SIGTERM)
    assert any(file for file, _, _ in blocks)
