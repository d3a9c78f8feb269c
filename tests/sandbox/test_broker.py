"""`tiergate broker`, as a user runs it."""

import os
import signal
import socket
import subprocess
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

from confluent_kafka import Producer

from tests.harness import TIERGATE, Pipeline, Process, eventually
from tiergate.sandbox.broker import free_port, is_listening


def refusal(folder, *options, **env):
    command = [*TIERGATE, "broker", *map(str, options)]
    result = subprocess.run(
        command, cwd=folder, env=os.environ | env, capture_output=True, text=True
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr
    return result.stderr.splitlines()[-1]


def test_it_keeps_its_data_and_goes_with_its_parent_even_after_kill_9(tmp_path):
    port, data = free_port(), tmp_path / "数据 folder"
    start = partial(Process, ["broker", "--port", str(port), "--dir", data], tmp_path, os.environ)
    broker = start().wait_for("Kafka is ready")
    try:
        with Pipeline(f"127.0.0.1:{port}", tmp_path) as pipeline:
            pipeline.create_topic("kept")
            producer = Producer({"bootstrap.servers": pipeline.bootstrap, "log_level": 0})
            producer.produce(pipeline.topic("kept"), b"still here")
            assert producer.flush(30) == 0
            assert "another broker is using" in refusal(
                tmp_path, "--port", free_port(), "--dir", data
            )

            assert broker.stop() == 0
            assert not is_listening(port)
            broker = start().wait_for("Kafka is ready")
            assert eventually(pipeline.log("kept").poll) == [(None, b"still here")]
    finally:
        broker.stop(signal.SIGKILL)
    eventually(lambda: not is_listening(port))


def test_a_taken_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: address already in use" in refusal(tmp_path, "--port", port)


def test_a_failed_download_is_named_and_leaves_nothing_half_done(tmp_path):
    empty = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    Thread(target=empty.serve_forever, daemon=True).start()
    mirror = f"http://127.0.0.1:{empty.server_port}"
    env = {"TIERGATE_CACHE_DIR": str(tmp_path), "TIERGATE_KAFKA__EMBEDDED__REPOSITORY": mirror}
    message = refusal(tmp_path, "--port", free_port(), **env)
    empty.shutdown()
    assert "could not download Apache Kafka" in message and mirror in message
    assert [path for path in (tmp_path / "kafka").iterdir() if path.is_dir()] == []
