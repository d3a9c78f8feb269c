import pytest

from tiergate.core.errors import TiergateError
from tiergate.sandbox.starter import write_starter
from tiergate.settings import load_settings

FURTHER = "[models.small]\nmodel = 'm'\n[models.small.providers.b]\nmodel = 'n'\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "tiergate.toml"


def test_a_variable_overrides_one_setting_and_leaves_its_neighbours(tmp_path, monkeypatch):
    monkeypatch.setenv("TIERGATE_BUDGET__ESCALATION__RATE", "0.02")
    monkeypatch.setenv("TIERGATE_MODELS__LARGE__BASE_URL", "http://127.0.0.1:1/v1")
    monkeypatch.setenv("TIERGATE_MODELS__LARGE__API_KEY", "sk-secret")
    settings = load_settings(write_starter(tmp_path))
    assert (settings.budget.escalation.rate, settings.budget.escalation.burst) == (0.02, 50)
    assert (settings.models.large.base_url.port, settings.models.large.price.output) == (1, 10)
    assert "sk-secret" not in repr(settings)


def test_a_file_that_notepad_saved_is_read_and_its_paths_start_beside_it(file):
    file.write_bytes(b'\xef\xbb\xbf[kafka]\r\nprefix = "shop"\r\nca_file = "ca.pem"\r\n')
    kafka = load_settings(file).kafka
    assert (kafka.prefix, kafka.ca_file, kafka.uses_tls) == ("shop", file.parent / "ca.pem", True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[budget.escalation]\nrat = 0.1", r"budget.escalation.rat \(did you mean rate"),
        ("[budgets]\nrevision = 1", r"unknown setting budgets \(did you mean budget"),
        ("[budget.escalation]\nrate = 5", "budget.escalation.rate: .*less than or equal to 1"),
        ("[budget]\nmoney_per_day = 5\n[models.large]\nmodel = 'm'", "needs models.large.price"),
        ("[models.large]\napi_key = 'sk-1'", "set TIERGATE_MODELS__LARGE__API_KEY$"),
        (FURTHER + "api_key = 'sk-1'", "set TIERGATE_MODELS__SMALL__PROVIDERS__B__API_KEY$"),
        (FURTHER + "headers.X-Token = 'sk-1'", "__PROVIDERS__B__HEADERS__X_TOKEN$"),
        (FURTHER.replace(".b]", ".Az-ure]"), "a provider's name is lower-case"),
        (FURTHER.replace(".b]", ".main]"), "two providers are named main"),
        (FURTHER + "[models.large]\nmodel = 'n'", "small.providers.b is the large model"),
        ("[kafka.sasl]\npassword = 'sk-1'", "set TIERGATE_KAFKA__SASL__PASSWORD$"),
        ("[models.small]\nmodel = 'm'\nbase_url = 'http://u:sk-1@localhost'", "environment"),
        ("[models.large]\nmodel = 'm'\nextra_body = { n = 8 }", "may not set n"),
        ("[tools.t]\ndescription = ''\nurl = 'http://localhost'", "tools.t.kind: Field required"),
        ("sandbox = yes", "line 1"),
    ],
)
def test_a_mistake_is_one_line_that_names_it_and_no_key(file, text, message):
    file.write_text(text)
    with pytest.raises(TiergateError, match=message) as error:
        load_settings(file)
    assert "\n" not in str(error.value) and "sk-1" not in str(error.value)


@pytest.mark.parametrize("name", ["KAFKA_BOOTSTRAP", "KAFKA__BOOTSTRP", "BUGDET__REVISION"])
def test_a_misspelt_variable_is_an_error(file, monkeypatch, name):
    file.touch()
    monkeypatch.setenv(f"TIERGATE_{name}", "1")
    with pytest.raises(TiergateError, match="unknown setting"):
        load_settings(file)
