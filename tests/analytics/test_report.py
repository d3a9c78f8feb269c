"""The report's arithmetic on records small enough to add up by eye, and its three forms."""

import asyncio
import csv
import io
from html.parser import HTMLParser

import pytest
from msgspec.structs import replace
from rich.console import Console

from tests.analytics.records import (
    START,
    by_small,
    claim,
    denied,
    escalated,
    new_deployment,
    outcome,
    publish,
)
from tiergate.analytics import report as reporting
from tiergate.analytics.frames import read_audit
from tiergate.analytics.page import report_page
from tiergate.analytics.report import read_report
from tiergate.analytics.spreadsheet import write_report
from tiergate.analytics.terminal import print_report

HOUR = 3_600_000
HOSTILE = "=1+1<script>[/bold]\x1b[2J店"


@pytest.fixture(scope="module")
def shop(bootstrap):
    """Ten requests in three hours, and three partitions."""
    routed = {"tier": "large", "intent": None, "reason": "unknown_intent"}
    partitions = [
        [outcome(n, at=START + n + took) for n, took in enumerate([2, 3, 4, 50])],
        [
            by_small(4, at=START + 904),
            by_small(5, source="exact_cache", calls=[], path=["rules", "exact"]),
            outcome(6, tier="human", source="human"),
        ],
        [
            *escalated(7, 0, tenant=HOSTILE, received_at=START + HOUR),
            denied(8, received_at=START + HOUR),
            *escalated(
                9,
                1,
                received_at=START + 3 * HOUR,
                claims=[claim(lane="routed", reason="unknown_intent")],
                **routed,
            ),
        ],
    ]

    async def written():
        settings = await new_deployment(bootstrap, len(partitions))
        for number, records in enumerate(partitions):
            await publish(settings.kafka, records, partition=number)
        return settings

    return asyncio.run(written())


@pytest.fixture(scope="module")
def report(shop):
    return asyncio.run(read_report(shop))


def test_rates_are_of_all_requests(report):
    total, (escalation, routed) = report.total, report.lanes
    assert (total.requests, total.escalation_rate, total.degraded_share) == (10, 0.1, 0.1)
    assert (escalation.bound, escalation.denied) == (50, {"lane_empty": 1})
    # A tenth of ten, the burst, and three hours' allowance.
    assert (routed.calls, routed.bound) == (1, 1 + 100 + 90)
    assert [(use.lookups, use.hits) for use in report.caches] == [(5, 1), (4, 0), (0, 0)]


def test_each_breakdown_adds_up_to_the_total(report):
    for groups in (report.by_window, report.by_tenant, report.by_intent, report.by_reason):
        for name in ("requests", "cost", "denied", "premium_calls", "input_tokens"):
            added = sum(getattr(group, name) for group in groups)
            assert added == pytest.approx(getattr(report.total, name))
    assert report.window_seconds == 300
    assert [(window.name, window.reasons) for window in report.by_window] == [
        ("2027-01-01T00:00:00Z", {}),
        ("2027-01-01T01:00:00Z", {"low_confidence": 1}),
        ("2027-01-01T03:00:00Z", {"unknown_intent": 1}),
    ]


async def test_summing_in_parts_changes_nothing(shop, report, monkeypatch):
    monkeypatch.setattr(reporting, "PARTS_A_SUM", 1)
    assert await read_report(shop) == report


def test_latency_is_held_against_each_tiers_target(report):
    faq, small = report.latency[:2]
    assert (faq.end_to_end.p50, faq.end_to_end.p99, faq.working.p99) == (3, 50, 49)
    assert (faq.target, faq.working.within_target) == (5, 0.75)
    assert (small.target, small.end_to_end.within_target) == (800, 0.75)


def test_savings_are_the_gap_to_the_large_model_alone(report):
    saved = report.savings
    assert saved.cost_if_all_large == pytest.approx(9 * 0.002)
    assert saved.by_caching == round((0.0001 + 0.0021 + 0.0001) / 3, 6)
    gap = saved.cost_if_all_large - 0.0044
    assert saved.by_routing + saved.by_caching == pytest.approx(gap)


async def test_one_tenants_report_has_no_bound_because_lanes_are_shared(shop):
    report = await read_report(shop, tenant=HOSTILE, window_seconds=86_400)
    assert (report.total.requests, report.total.cost, report.lanes[0].bound) == (1, 0.0021, None)
    assert report.by_window[0].name == "2027-01-01T00:00:00Z"


async def test_a_period_with_no_requests_says_so_in_every_form(shop, tmp_path):
    report = await read_report(shop, until="2020-01-01")
    assert (report.total.requests, report.total.escalation_rate, report.savings) == (0, None, None)
    assert printed(report) == "No requests in this period.\n"
    assert "No requests in this period." in report_page(report)
    write_report(report, tmp_path / "empty.csv")
    assert (await read_audit(shop.kafka, until="2020-01-01")).calls.is_empty()


def printed(report):
    console = Console(file=io.StringIO(), width=80, color_system=None)
    print_report(report, ["window", "tenant", "intent", "reason"], console)
    return console.file.getvalue()


def test_a_tenants_name_stays_text_in_the_terminal(report):
    assert HOSTILE.replace("\x1b", "�") in printed(replace(report, tenant=HOSTILE))
    assert "\x1b" not in printed(report)


def test_the_page_keeps_names_as_text_and_refers_to_nothing(report):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(report_page(report))
    assert HOSTILE.replace("\x1b", "�") in texts
    assert [tag for tag, _ in tags].count("svg") == 6
    assert not [tag for tag, given in tags if tag == "script" or {"src", "href"} & given.keys()]


def test_the_csv_holds_no_formula(report, tmp_path):
    write_report(report, tmp_path / "report.csv")
    with (tmp_path / "report.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    costs = {row["name"]: row["cost"] for row in rows if row["by"] in ("tenant", "model")}
    assert costs == {
        "shop": "0.002300",
        f"'{HOSTILE}": "0.002100",
        "the-large": "0.004000",
        "the-small": "0.000400",
    }
