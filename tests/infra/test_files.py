"""The deployment files, as far as they can be checked without a Docker engine."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.metrics import MetricWrapperBase

from tests.infra.prometheus import INFRA
from tiergate.audit import metrics
from tiergate.sandbox.starter import write_starter
from tiergate.settings import load_settings

SERVICES = yaml.safe_load((INFRA / "compose.yaml").read_text())["services"]
(RULES,) = yaml.safe_load((INFRA / "prometheus/alerts.yaml").read_text())["groups"]
ALERTS = {rule["alert"] for rule in RULES["rules"] if "alert" in rule}
RULE_TESTS = Path(__file__).with_name("alerts_test.yaml")
MANUAL = (INFRA.parent / "docs/monitoring.md").read_text()


@pytest.mark.parametrize(
    "command",
    [
        ["promtool", "check", "config", INFRA / "prometheus/prometheus.yml"],
        ["promtool", "test", "rules", RULE_TESTS],
        ["docker-compose", "--file", INFRA / "compose.yaml", "config", "--quiet"],
    ],
    ids=["prometheus", "alerts", "compose"],
)
def test_each_tool_accepts_its_files(command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_is_seen_to_fire_and_is_in_the_manual():
    tests = yaml.safe_load(RULE_TESTS.read_text())["tests"]
    checks = [check for test in tests for check in test["alert_rule_test"]]
    assert {check["alertname"] for check in checks if check.get("exp_alerts")} == ALERTS
    assert set(re.findall(r"^\| `(Tiergate\w+)`", MANUAL, re.MULTILINE)) == ALERTS


def test_the_manual_lists_every_metric_as_it_is_defined():
    rows = []
    for metric in vars(metrics).values():
        if isinstance(metric, MetricWrapperBase):
            (family,) = metric.describe()
            name = family.name + "_total" * (family.type == "counter")
            labels = ", ".join(metric._labelnames)
            rows.append(f"| `{name}` | {family.type} | {labels} | {family.documentation} |")
    assert re.findall(r"^\| `tiergate_.*", MANUAL, re.MULTILINE) == rows, "\n".join(rows)


def test_compose_publishes_only_on_loopback_and_mounts_files_that_exist():
    for service in SERVICES.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        sources = [volume.partition(":")[0] for volume in service.get("volumes", [])]
        assert all((INFRA / source).exists() for source in sources if source.startswith("."))


@pytest.mark.parametrize("service", ["worker", "door"])
def test_the_variables_are_settings_that_prometheus_and_kafka_match(service, tmp_path, monkeypatch):
    in_image = dict(re.findall(r"(TIERGATE_\w+)=(\S+)", (INFRA / "Dockerfile").read_text()))
    passed_on = {"TIERGATE_HELPDESK__URL": "https://desk.example"}
    written = SERVICES[service]["environment"]
    given = {name: value or passed_on.get(name, "k" * 32) for name, value in written.items()}
    monkeypatch.setattr(os, "environ", in_image | given)
    settings = load_settings(write_starter(tmp_path))
    jobs = yaml.safe_load((INFRA / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    port = settings.serve.metrics_port if service == "door" else settings.metrics.port
    assert [{"names": [service], "type": "A", "port": port}] in [j["dns_sd_configs"] for j in jobs]
    listeners = SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"//{settings.kafka.bootstrap}," in listeners
