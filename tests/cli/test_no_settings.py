import pytest

from tiergate.cli import options
from tiergate.core.errors import TiergateError

NEED_A_BROKER = ["explain 1", "ask hi", "send a.txt", "report", "budget", "invalidate"]
NEED_A_BROKER += ["release talk", "hold talk", "chat", "discover", "run"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    def must_not_connect(work, **_):
        work.close()
        pytest.fail("the command went on to Kafka")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("uvloop.run", must_not_connect)
    monkeypatch.setattr("signal.signal", lambda *_: None)


@pytest.mark.parametrize("line", NEED_A_BROKER)
def test_a_command_that_needs_a_broker_says_that_there_are_no_settings(line, tmp_path, in_process):
    (tmp_path / "a.txt").write_text("hi")
    with pytest.raises(TiergateError, match=r"no settings here.*--config.*tiergate init DIR"):
        in_process(line)


@pytest.mark.parametrize(
    ("variable", "value", "servers"),
    [
        ("TIERGATE_KAFKA__BOOTSTRAP", "kafka:1", "kafka:1"),
        ("TIERGATE_KAFKA__EMBEDDED__PORT", "7", "127.0.0.1:7"),
        ("TIERGATE_SANDBOX", "true", "127.0.0.1:9092"),
    ],
)
def test_a_variable_can_stand_for_the_file(variable, value, servers, monkeypatch):
    monkeypatch.setenv(variable, "")
    with pytest.raises(TiergateError, match="no settings here"):
        options.broker_settings_from(None)
    monkeypatch.setenv(variable, value)
    assert options.broker_settings_from(None).kafka.servers == servers
