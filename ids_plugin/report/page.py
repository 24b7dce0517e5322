"""The incident report: one HTML file, made from EVE events."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ids_plugin.capture.files import name_of
from ids_plugin.errors import IdsError
from ids_plugin.formats.mitre import TECHNIQUES
from ids_plugin.incidents.kinds import kind_named
from ids_plugin.report import actions, coverage, overview
from ids_plugin.report.alert_files import read_events, read_json
from ids_plugin.report.events import Findings, Flow, Incident, gather, printable
from ids_plugin.report.html import write_page
from ids_plugin.report.timeline import COLUMNS, timeline
from ids_plugin.report.wording import cell, counted, duration, moment, period

MAX_LISTED = 20_000
"""The list holds this many incidents, the worst. Totals, rankings and the timeline cover them all."""

_CAUTIONS = {
    "reflector": "The sources are reflectors: they answer requests forged in the target's name.",
    "one_of_many": "The source named is one of many, and may be forged or shared. Do not block it unchecked.",
}


class Outcome(NamedTuple):
    headline: str
    problems: list[str]


def write_report(
    events: Iterable[dict[str, Any]], out: str | Path, summary: dict[str, Any] | None = None
) -> None:
    """`events` are parsed EVE lines, in any order. `summary` is what `replay --summary` writes."""
    _write(gather(events), Path(out), None if summary is None else coverage.read_summary(summary))


def report_on_files(files: Sequence[str], out: Path, summary_file: Path | None) -> Outcome:
    unread: list[str] = []
    findings = gather(read_events(files, unread))
    # Read last, because a replay that is piped in writes it when it ends.
    summary = coverage.read_summary(read_json(summary_file)) if summary_file else None
    if findings.faulty and not findings.incidents:
        raise IdsError(
            f"no alert is usable: {next(iter(findings.faulty))} is missing or not valid; "
            "give the alerts as ids-plugin wrote them"
        )
    return _write(findings, out, summary, list(map(name_of, files)), unread)


def _write(
    findings: Findings,
    out: Path,
    summary: coverage.Summary | None,
    files: Sequence[str] = (),
    unread: Sequence[str] = (),
) -> Outcome:
    incidents = findings.incidents
    chart = timeline(incidents, summary.traffic if summary else ())
    losses = coverage.losses(summary) if summary else []
    problems = [*unread, *coverage.problems(findings, summary)]
    episodes = coverage.episodes(findings.troubles)
    models = {(each.model, each.profile) for each in incidents if each.model}
    models |= {(summary.model, summary.profile)} if summary else set()
    sensors = {each.host for each in incidents} | {each.host for each in findings.troubles}
    blind = summary and not summary.flows and not incidents
    headline = "Nothing was judged" if blind else overview.headline(incidents)
    write_page(
        "incidents.html",
        out,
        script="incidents.js",
        headline=headline,
        story=overview.story(incidents) if incidents else [],
        period=period(chart.start, chart.end) if chart else "",
        sensors=sorted(sensors - {""}),
        models=[f"{model} ({profile})" for model, profile in sorted(models)],
        files=files,
        summary=summary,
        timeline=chart,
        columns=COLUMNS,
        total=len(incidents),
        rows=[_row(each) for each in incidents[:MAX_LISTED]],
        rankings=overview.rankings(incidents),
        losses=losses,
        problems=problems,
        episodes=episodes,
        foreign=findings.foreign,
        incomplete=bool(problems or episodes or any(loss.matters for loss in losses)),
    )
    return Outcome(headline, problems)


def _row(incident: Incident) -> dict[str, Any]:
    """Every value is ready to show, so that the page's script only sorts, filters and places them."""
    seconds = (incident.end - incident.start).total_seconds()
    vote_keys = list(dict.fromkeys(key for vote in incident.votes for key in vote))
    facts = {
        "Incident": incident.id,
        "Sensor": incident.host,
        "Volume": f"{counted(incident.flows, 'flow')}, {counted(incident.bytes, 'byte')}",
        "Application": incident.app_proto,
        "ATT&CK": (technique := kind_named(incident.kind).technique),
        "FiGHT": mitre.fight if (mitre := TECHNIQUES.get(technique)) else None,
        "Subscriber": _pairs(incident.subscriber),
        "Evidence": _pairs(incident.evidence),
    }
    return {
        "kind": incident.kind,
        "title": overview.title_of(incident),
        "severity": incident.severity,
        "start": moment(incident.start),
        "seconds": round(seconds, 3),
        "lasted": duration(seconds) + ("" if incident.state == "close" else ", open"),
        "source": overview.source_of(incident),
        "target": overview.target_of(incident),
        "subscriber": incident.subscriber_name,
        "packets": incident.packets,
        "reason": f"{incident.reason} {_CAUTIONS.get(incident.source_role, '')}".strip(),
        "facts": {name: text for name, text in facts.items() if text},
        "votes": [vote_keys, *([cell(vote.get(key)) for key in vote_keys] for vote in incident.votes)],
        "samples": [
            [
                f"{each.start:%H:%M:%S.%f}"[:-3],
                each.proto,
                *_ends(each),
                each.pkts_toserver,
                each.pkts_toclient,
            ]
            for each in incident.samples
        ],
        "filter": actions.wireshark_filter(incident),
        "allow": actions.allow_entry(incident),
        "hides": actions.allow_warning(incident),
    }


def _pairs(values: dict[str, Any]) -> str:
    pairs = (
        f"{name} ({_pairs(value)})" if isinstance(value, dict) else f"{name} {cell(value)}"
        for name, value in values.items()
    )
    return printable(", ".join(pairs))


def _ends(flow: Flow) -> list[str]:
    return [
        address if not port else f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
        for address, port in ((flow.src_ip, flow.src_port), (flow.dest_ip, flow.dest_port))
    ]
