"""Providers of one size, from the settings to the wire."""

from tests.upstream.scripted_server import listening, ok
from tiergate.sandbox.standins import with_standins
from tiergate.settings import load_settings
from tiergate.upstream.endpoints import chat_endpoint

TURNS = [{"role": "system", "content": "Help."}, {"role": "user", "content": "Hello"}]


async def test_a_key_goes_only_to_its_own_provider_and_the_sandbox_plays_the_rest(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("TIERGATE_MODELS__LARGE__API_KEY", "first-key")
    monkeypatch.setenv("TIERGATE_MODELS__LARGE__HEADERS__X_TOKEN", "first-token")
    monkeypatch.setenv("TIERGATE_MODELS__LARGE__PROVIDERS__WITH_KEY__API_KEY", "second-key")
    async with listening() as server:
        (file := tmp_path / "tiergate.toml").write_text(
            f"""
            sandbox = true
            kafka.bootstrap = "{server.address}"
            [models.large]
            model = "a"
            base_url = "http://{server.address}/a"
            providers.with_key = {{ model = "b", base_url = "http://{server.address}/b" }}
            providers.keyless = {{ model = "c", base_url = "http://{server.address}/c" }}
            providers.simulated = {{ model = "d" }}
            """
        )
        server.answers += [ok(b"{}")] * 3
        async with with_standins(load_settings(file)) as settings:
            *real, played = settings.models.large.every_provider
            for provider in real:
                await chat_endpoint(settings, "large", provider)(TURNS, [], 30)
    secrets = "first-key", "first-token", "second-key"
    sent = [[each for each in secrets if each in head] for head, _ in server.requests]
    assert sent == [["first-key", "first-token"], ["second-key"], []]
    assert played.base_url.host == "127.0.0.1" and played.max_in_flight == 128
