"""The incident report in headless Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from ids_plugin import find_alerts, write_report
from ids_plugin.report import page as report_page
from ids_plugin.report.events import gather
from ids_plugin.report.timeline import COLUMNS, timeline
from tests.report.scene import NOON, alert, health, write_scene

SUMMARY = {"model": "probe", "profile": "balanced", "packets": 5000, "flows": 70}
MIXED = [
    alert(6, second=30),
    alert(69, kind="syn_flood", severity=1, second=20),
    alert(8, kind="amplification", severity=1, counts={"sources": 7912}, ids={"source_role": "reflector"}),
    alert(9, kind="brute_force", severity=2, second=10, dest_ip="203.0.113.22"),
]


@pytest.fixture
def show(visit, tmp_path):
    def show(events, summary=None, **options):
        write_report(events, tmp_path / "report.html", summary)
        return visit(tmp_path / "report.html", **options)

    return show


def expect_kinds(page, *titles):
    expect(page.locator(".toggle")).to_have_text(list(titles))


def test_a_replay_is_told_in_full(show, tmp_path):
    write_scene(tmp_path / "scene.pcap", kinds=["port_scan"])
    alerts, summary = find_alerts(tmp_path / "scene.pcap")
    page = show(alerts, summary)
    assert page.inner_text("h1") == "1 incident, of low severity"
    assert "Port scan on 203.0.113.10 from 10.45.0.7" in page.inner_text("#story")
    assert page.locator("#timeline .rate").count() == page.locator("#timeline rect").count() == 1
    page.press(".toggle", "Enter")
    details, ours = page.inner_text(".details"), alerts[-1]["ids"]
    for text in (ours["reason"], ours["votes"][0]["learner"], "10.45.0.7:40001", "teid 7", "T1046"):
        assert text in details
    assert page.inner_text(".filter").startswith("ip.addr == 10.45.0.7 && ip.addr == 203.0.113.10")
    assert "sources: [10.45.0.7]" in page.inner_text(".allow")
    page.click(".incident")
    expect(page.locator(".details")).to_have_count(0)


def test_sorting_and_filtering(show):
    page = show(MIXED)
    expect_kinds(page, "SYN flood", "Reflection attack", "Password guessing", "Port scan")
    page.click("th[data-key=source]")
    expect_kinds(page, "Port scan", "Reflection attack", "Password guessing", "SYN flood")
    page.click("th[data-key=start]")
    page.click("th[data-key=start]")
    expect_kinds(page, "Port scan", "SYN flood", "Password guessing", "Reflection attack")
    page.select_option("[name=severity]", "1")
    expect_kinds(page, "SYN flood", "Reflection attack")
    page.select_option("[name=kind]", "syn_flood")
    expect_kinds(page, "SYN flood")
    page.click("[type=reset]")
    page.fill("[name=host]", " 10.45.0.7")  # and not 10.45.0.70
    expect_kinds(page, "Port scan")
    page.fill("[name=host]", "113.2")
    expect_kinds(page, "Password guessing")
    page.click("#subscribers >> text=anon-69")
    expect_kinds(page, "SYN flood")
    page.fill("[name=subscriber]", "TEID 7")
    expect_kinds(page, "Port scan")


def test_a_reflector_is_not_ranked_as_a_source(show):
    page = show(MIXED)
    assert page.locator("#sources .link").all_inner_texts() == ["10.45.0.70", "10.45.0.10", "10.45.0.7"]
    assert "about 7,900 other reflectors" in page.inner_text("#incidents")


def test_text_stays_text(visit, tmp_path):
    evil = "</script><!--<img src=x onerror=alert(1)>\"'{{7*7}}"
    words = dict.fromkeys(["reason", "incident", "model", "state"], evil + "\u202e")
    nested = {
        "subscriber": {"supi": evil, evil: {evil: evil}},
        "votes": [{evil: evil}],
        "evidence": {evil: 1},
    }
    events = [
        alert(kind=evil, host=evil, proto=evil, app_proto=evil, ids=words | nested),
        health(message=evil),
    ]
    (alerts := tmp_path / "<img src=x>\udcff.json").write_text("\n".join(map(json.dumps, events)))
    (summary := tmp_path / "summary").write_text(
        json.dumps(SUMMARY | {"errors": [evil], "ignored": {evil: 1}})
    )
    report_page.report_on_files([str(alerts)], tmp_path / "report.html", summary)
    page = visit(tmp_path / "report.html")
    page.click(".toggle")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert page.inner_text(".reason") == evil + "\\u202e"
    assert page.inner_text("#coverage").count(evil) == 3
    assert "<img src=x>\\udcff.json" in page.inner_text("footer")


def test_ten_thousand_incidents_make_few_elements_and_can_all_be_found(show):
    page = show(alert(number, second=number * 7) for number in range(10_000))
    assert page.inner_text("h1").startswith("10,000 incidents")
    assert page.locator("*").count() < 4000
    page.click("#more")
    expect(page.locator("#shown")).to_have_text("Showing 300 of 10,000.")
    page.fill("[name=subscriber]", "anon-1")
    expect_kinds(page, "Port scan")


def test_a_list_that_is_cut_says_so(show, monkeypatch):
    monkeypatch.setattr(report_page, "MAX_LISTED", 2)
    page = show(MIXED)
    expect_kinds(page, "SYN flood", "Reflection attack")
    assert "The worst 2 of 4 are listed" in page.inner_text("main")


@pytest.mark.parametrize(
    ("summary", "headline", "words"),
    [
        (None, "No incidents", "does not show that any traffic was examined"),
        (SUMMARY, "No incidents", "70 flows, from 5,000 packets"),
        (SUMMARY | {"exports": {"records": 80, "no_template": 3}}, "No incidents", "no template\t3"),
        (SUMMARY | {"verdicts": {"flagged": 9, "allowed": 9}}, "No incidents", "settings hid 9"),
        (SUMMARY | {"incidents_by_kind": {"port_scan": 2}}, "No incidents", "summary counts 2 incidents"),
        (SUMMARY | {"flows": 0, "ignored": {"not_ip": 5000}}, "Nothing was judged", "such as ARP"),
    ],
)
def test_no_incidents_are_explained(show, summary, headline, words):
    page = show([], summary)
    assert page.inner_text("h1") == headline
    assert words in page.inner_text("body")


def test_losses_and_health_are_announced_at_the_top(show):
    events = [health(), health(), health("recovered", 60), health(second=90)]
    page = show(events, SUMMARY | {"meter": {"dropped_overload": 1234}})
    assert "may not be everything" in page.inner_text("#story")
    assert "overload\t1,234" in page.inner_text("#coverage")
    assert "silence\t2026-01-01 12:00:00\t2\tnot yet" in page.inner_text("#health")


def contrast(page, selector):
    def luminance(selector, name):
        colour = page.locator(selector).first.evaluate(f"each => getComputedStyle(each).{name}")
        parts = [((int(part) / 255 + 0.055) / 1.055) ** 2.4 for part in re.findall(r"\d+", colour)]
        return 0.2126 * parts[0] + 0.7152 * parts[1] + 0.0722 * parts[2] + 0.05

    return luminance("body", "backgroundColor") / luminance(selector, "color")


def test_it_reads_in_light_in_dark_and_on_paper(show):
    page = show(MIXED)
    for scheme, media in (("light", "screen"), ("dark", "screen"), ("dark", "print")):
        page.emulate_media(color_scheme=scheme, media=media)
        for selector in ("h1", ".muted", ".link", ".badge.medium", ".badge.low"):
            ratio = contrast(page, selector)
            assert (1 / ratio if (scheme, media) == ("dark", "screen") else ratio) > 4.5
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(".details").count() == len(MIXED)
    assert page.locator("#filters").is_hidden()


def test_without_scripts_the_incidents_are_still_listed(show):
    assert show(MIXED, java_script_enabled=False).locator("#incidents tbody tr").count() == len(MIXED)


def test_the_timeline_places_incidents_and_leaves_gaps_in_the_traffic():
    start = NOON.timestamp()
    traffic = [(start, 5), (start + 10, 7), (start + 70, 9)]
    chart = timeline(gather([alert(0, second=20), alert(1, second=30)]).incidents, traffic)
    step = COLUMNS // 8
    assert chart.lanes[0].bars == [(2 * step, step, 1), (3 * step, step, 2), (4 * step, step, 1)]
    assert chart.rates[step // 2 :: step] == [5, 7, 0, 0, 0, 0, 0, 9]
