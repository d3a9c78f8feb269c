"""One sale through a real worker, as reports, notebooks and Prometheus show it.

The models are simulated. The tests share a file so that the sale is played once, and ends with it.
"""

import asyncio
import csv
import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.analytics.notebooks import run_notebook
from tests.analytics.sale import SECRET, TENANT, a_sale
from tests.harness import eventually, fetch
from tests.infra.prometheus import INFRA, query
from tiergate.agents import STAGES
from tiergate.analytics.audit import AuditLog
from tiergate.analytics.frames import read_audit, read_windows
from tiergate.analytics.timeline import attempts
from tiergate.audit.index import BLOCK_RECORDS, decode_block


@pytest.fixture(scope="module")
def sale(bootstrap, tmp_path_factory):
    with a_sale(bootstrap, tmp_path_factory.mktemp("sale")) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def report(sale):
    files = "--csv", "groups.csv", "--premium-calls", "calls.csv", "--html", "page.html"
    done = sale.command("report", "--json", *files)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def story(sale, id):
    (attempt,) = attempts(asyncio.run(AuditLog(sale.kafka).about(id)))
    return {step.step: step.detail for step in attempt.timeline}


def test_the_totals_equal_the_providers_own_counts(sale, report):
    bills = {bill["size"]: bill for bill in report["models"]}
    for size, provider in (("small", sale.small), ("large", sale.large)):
        counted = [bills[size][name] for name in ("calls", "input_tokens", "output_tokens")]
        assert counted == [provider.calls, provider.input_tokens, provider.output_tokens]
        assert provider.calls > 10
    assert bills["small"]["failed"] == 1
    invoice = (2.5 * sale.large.input_tokens + 10 * sale.large.output_tokens) / 1e6
    # Each call is rounded up to a millionth.
    assert bills["large"]["cost"] == pytest.approx(invoice, abs=sale.large.calls / 1e6)
    assert report["total"]["requests"] == sale.sent


def test_the_lane_that_ran_dry_is_shown_against_the_ledgers_limits(report):
    lane = report["lanes"][0]
    assert lane["budget_rate"] == 0.001
    # The sale's tenant has neighbours, and leaves them half of the burst.
    assert 5 <= lane["calls"] <= lane["bound"] == 12
    assert lane["denied"]["lane_empty"] > 0


def test_the_windowed_tables_agree_with_the_report(sale, report):
    windows = asyncio.run(read_windows(sale.kafka)).drop("window").sum().row(0, named=True)
    for name in ("requests", "degraded", "escalation_calls", "routed_calls"):
        assert windows[name] == report["total"][name] > 0
    assert windows["escalation_denied"] + windows["routed_denied"] == report["total"]["denied"]
    assert windows["low_confidence"] == sum(
        window["reasons"].get("low_confidence", 0) for window in report["by_window"]
    )


def test_finance_gets_each_premium_call_with_its_reason(sale, report):
    with (sale.folder / "calls.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len({row["grant"] for row in rows}) == len(rows) == sale.large.calls
    assert [row["reason"] for row in rows if row["id"] == "escalated"] == ["low_confidence"]
    assert TENANT in (sale.folder / "page.html").read_text()


def test_explain_tells_an_escalation_in_order(sale):
    done = sale.command("explain", "escalated")
    steps = [line[12:26].strip() for line in done.stdout.splitlines()[2:]]
    assert steps == [
        *("rules", "exact cache", "intent", "semantic cache", "waited", "help pages"),
        *("small model", "claim", "large model", "reply, in all"),
    ]
    assert "low_confidence in the escalation lane: granted, number 0" in done.stdout


def test_explain_names_the_request_whose_answer_was_used_or_refused(sale):
    assert story(sale, "repeated")["exact cache"] == "hit: the answer to request escalated"
    refusal = story(sale, "refused")["semantic cache"]
    assert refusal.startswith("request escalated at similarity 0.")
    assert ", refused by " in refusal
    assert story(sale, "complaint")["rules"] == "sensitive pattern of ask_for_human"


def test_explain_says_in_one_line_that_it_found_nothing(sale):
    done = sale.command("explain", "escalated", "--tenant", "another")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "no request 'escalated' of tenant 'another'" in done.stderr


def test_the_tally_agent_indexes_the_log(sale):
    block = decode_block(eventually(sale.log("audit-index").poll)[0][1])
    assert block.offsets == range(BLOCK_RECORDS)
    assert len(list(block.places_of("hi-0"))) == 1
    for id in ("hi-0", f"hi-{BLOCK_RECORDS}"):
        assert story(sale, id)["rules"] == "FAQ pattern of greeting"


def test_frames_hold_the_tools_that_ran(sale):
    audit = asyncio.run(read_audit(sale.kafka, since="1h"))
    assert audit.requests.height == sale.sent
    assert audit.tools.height == sum(len(each["tools"]) for each in sale.audit("outcome")) > 0


@pytest.mark.parametrize(("name", "drawn"), [("2-cost-and-savings", 2), ("3-tuning", 3)])
def test_a_notebook_reads_the_configured_topics_and_sends_nothing(sale, name, drawn):
    # One record was junk.
    sent = sale.sent + 1
    eventually(lambda: len(sale.log("requests").poll()) == sent)
    text, pictures = run_notebook(name, sale.folder, sale.env)
    assert pictures == drawn
    assert f"{sale.sent:,} requests" in text and "(simulated)" in text
    assert len(sale.log("requests").poll()) == sent


def total(sale, name, **labels):
    families = text_string_to_metric_families(fetch(f"{sale.monitor}/metrics")[1])
    samples = [each for family in families for each in family.samples]
    found = [
        each.value
        for each in samples
        if each.name == f"tiergate_{name}" and labels.items() <= each.labels.items()
    ]
    assert found, f"no {name} with {labels}"
    return sum(found)


@pytest.fixture
def prometheus(sale):
    if not sale.prometheus:
        pytest.skip("Prometheus is not installed")
    eventually(lambda: fetch(f"{sale.prometheus}/-/ready")[0] == 200)
    return sale.prometheus


def test_counters_equal_what_the_providers_counted(sale):
    eventually(lambda: total(sale, "replies_total") == sale.sent)
    assert total(sale, "reply_seconds_count") == sale.sent
    for size, provider in (("small", sale.small), ("large", sale.large)):
        assert total(sale, "model_calls_total", size=size) == provider.calls
        tokens = total(sale, "model_tokens_total", size=size, direction="input")
        assert tokens == provider.input_tokens
    assert total(sale, "claims_total", verdict="granted") == sale.large.calls
    assert total(sale, "model_calls_total", size="large", provider="main") == sale.large.calls
    assert total(sale, "tenant_replies_total", tenant=TENANT) == 200
    assert total(sale, "tenant_grants_total") == sale.large.calls
    assert total(sale, "tenant_spend_total") == pytest.approx(total(sale, "spend_total"))
    assert total(sale, "dead_letters_total", cause="bad_json") == 1
    wanted = [each for each in sale.audit("outcome") if each["reason"]]
    assert total(sale, "large_wanted_total") == len(wanted)


def test_gauges_follow_the_ledger_and_the_stages(sale):
    spend = pytest.approx(total(sale, "spend_total", size="large"))
    eventually(lambda: total(sale, "budget_spent", period="month") == spend)
    assert total(sale, "budget_ceiling", period="month") == 100
    assert total(sale, "bill_ceiling", period="month") == 1000
    assert total(sale, "bill_spent", period="month") > total(sale, "budget_spent", period="month")
    assert total(sale, "lane_tokens", lane="escalation") < 8
    assert total(sale, "lane_burst", lane="escalation") == 10
    assert total(sale, "breaker_open", upstream="large") == 0
    stages = set(STAGES) - {"helpdesk"}
    eventually(lambda: not any(total(sale, "consumer_lag_records", stage=s) for s in stages))


def test_logs_are_json_and_neither_they_nor_the_metrics_hold_customers_text(sale):
    lines = [line for line in sale.worker.output().splitlines() if line.startswith("{")]
    assert lines
    assert all(json.loads(line).keys() == {"at", "level", "logger", "message"} for line in lines)
    for shown in (sale.worker.output(), fetch(f"{sale.monitor}/metrics")[1]):
        assert not any(text in shown for text in (SECRET, "return policy"))


def test_every_dashboard_query_has_data_in_a_real_prometheus(prometheus):
    panels = json.loads((INFRA / "grafana/dashboard.json").read_text())["panels"]
    expressions = [target["expr"] for panel in panels for target in panel["targets"]]
    assert len(expressions) > len(panels)
    for expression in (each.replace("$__rate_interval", "5m") for each in expressions):
        print(expression)
        eventually(lambda expression=expression: query(prometheus, expression), 30)


def test_every_series_that_a_rule_reads_is_scraped(prometheus):
    rules = (INFRA / "prometheus/alerts.yaml").read_text()
    # A selector with a regex is cut to its metric's name: the sale reaches no ceiling, so no series
    # has those labels.
    selectors = set(re.findall(r"\btiergate_\w+(?:\{[^}~]*\})?", rules)) | {'up{job="tiergate"}'}
    for selector in selectors:
        print(selector)
        eventually(lambda selector=selector: query(prometheus, selector), 30)
    assert "lastError" not in fetch(f"{prometheus}/api/v1/rules")[1]
