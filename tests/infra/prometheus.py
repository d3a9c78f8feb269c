"""A real Prometheus on loopback, with the shipped rules."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import yaml

from tests.harness import fetch
from tiergate.sandbox.broker import free_port

INFRA = Path(__file__).parents[2] / "infra"


def query(prometheus, expression):
    status, body = fetch(f"{prometheus}/api/v1/query?{urlencode({'query': expression})}")
    assert status == 200, (expression, body)
    return json.loads(body)["data"]["result"]


@contextmanager
def prometheus_scraping(port, folder):
    """Its address, or None where it is not installed."""
    if not shutil.which("prometheus"):
        yield None
        return
    config = yaml.safe_load((INFRA / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(INFRA / "prometheus" / name) for name in config["rule_files"]]
    del config["scrape_configs"][1:]
    (job,) = config["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [{"targets": [f"127.0.0.1:{port}"]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = [
        *("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=samples"),
        f"--web.listen-address={address}",
    ]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            yield f"http://{address}"
        finally:
            server.kill()
