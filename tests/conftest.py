import os
import zlib

# Set before anything imports numpy. More threads would only spin beside the other test process.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
import uvloop
from hypothesis import settings
from typer.testing import CliRunner

from tests.engine.rig import open_rigs
from tests.harness import Pipeline, in_background
from tiergate.sandbox.broker import embedded_broker, free_port

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("TIERGATE_")]:
    if name != "TIERGATE_CACHE_DIR":
        del os.environ[name]


def pytest_asyncio_loop_factories():
    """A worker's own loop, whose timers and transports differ from asyncio's in small ways."""
    return {"uvloop": uvloop.new_event_loop}


@pytest.fixture(scope="session")
def encoder():
    from tiergate.embedding.encoder import load_encoder

    return load_encoder()


@pytest.fixture(scope="session")
def bootstrap(tmp_path_factory):
    """The address of a real Apache Kafka."""
    port = free_port()
    with in_background(embedded_broker(port, tmp_path_factory.mktemp("broker"))):
        yield f"127.0.0.1:{port}"


@pytest.fixture
def pipeline(bootstrap, tmp_path):
    """A deployment with no worker yet."""
    with Pipeline(bootstrap, tmp_path) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def shared_pipeline(bootstrap, tmp_path_factory):
    settings = {"ladder__replay_share": 1, "audit__hash_key": "a key for tests"}
    with Pipeline(bootstrap, tmp_path_factory.mktemp("shared"), **settings) as deployment:
        deployment.worker = deployment.start_worker()
        yield deployment


@pytest.fixture(scope="module")
def logs_of_one_module(shared_pipeline):
    yield
    shared_pipeline.close_logs()


@pytest.fixture
def running(shared_pipeline, logs_of_one_module):
    """A worker that many tests share. Use a tenant of your own, and leave its breakers closed."""
    shared_pipeline.behave()
    return shared_pipeline


@pytest.fixture
def tenant(request):
    return f"t{zlib.crc32(request.node.nodeid.encode()):x}"


@pytest.fixture
def in_process(monkeypatch):
    """Runs a `tiergate` command line in the test's own process, and returns Typer's result."""
    from tiergate.cli.main import app

    # Else the root logger would keep a handler on the runner's closed stream.
    monkeypatch.setattr("tiergate.cli.running.show_logs", lambda *_: None)
    return lambda line, env=None: CliRunner().invoke(
        app, line.split(), env=env, catch_exceptions=False
    )


@pytest.fixture(autouse=True)
def close_the_rigs():
    yield
    while open_rigs:
        open_rigs.pop().loop.close()
