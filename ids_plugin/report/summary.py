"""What a replay found and what it could not read, as JSON and as text for a terminal."""

import heapq
from collections import Counter
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ids_plugin.formats.fields import timestamp
from ids_plugin.incidents.alert import Alert

MAX_LISTED = 1000
"""The summary lists this many incidents, the largest. The alerts themselves are never cut."""
_MAX_SHOWN = 25


class IncidentList:
    def __init__(self) -> None:
        self.by_kind: Counter[str] = Counter()
        self._largest: list[tuple[int, int, Alert]] = []

    def add(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            if alert.state == "close":
                self.by_kind[alert.kind.name] += 1
                keep = heapq.heappush if len(self._largest) < MAX_LISTED else heapq.heappushpop
                keep(self._largest, (alert.totals.src_packets, self.by_kind.total(), alert))

    def in_order(self) -> list[dict[str, Any]]:
        lines = (_line(alert) for *_, alert in self._largest)
        return sorted(lines, key=lambda line: (line["start"], line["incident"]))


def _line(alert: Alert) -> dict[str, Any]:
    totals = alert.totals
    return {
        "incident": alert.incident,
        "kind": alert.kind.name,
        "start": timestamp(alert.first),
        "end": timestamp(alert.last),
        "src_ip": alert.source,
        "dest_ip": alert.target,
        "sources": totals.sources,
        "targets": totals.targets,
        "packets": totals.src_packets + totals.dst_packets,
        "subscriber": alert.subscriber,
        "reason": alert.reason,
    }


def show(summary: dict[str, Any], console: Console) -> None:
    if summary["incidents"]:
        console.print(_incident_table(summary["incidents"]))
    for line in _sentences(summary):
        console.print(Text(line), soft_wrap=True)


def _incident_table(incidents: list[dict[str, Any]]) -> Table:
    largest = heapq.nlargest(_MAX_SHOWN, incidents, key=lambda line: int(line["packets"]))
    mobile = any(line["subscriber"] for line in largest)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in ("Start (UTC)", "Kind", "Source", "Target", *["Subscriber"] * mobile, "What was seen"):
        table.add_column(heading, overflow="fold", no_wrap=heading in ("Start (UTC)", "Kind"))
    for line in sorted(largest, key=lambda line: str(line["start"])):
        cells = [
            line["start"][:19].replace("T", " "),
            line["kind"],
            line["src_ip"] + " and others" * (line["sources"] > 1),
            line["dest_ip"] + " and others" * (line["targets"] > 1),
            *[_subscriber(line["subscriber"] or {})] * mobile,
            line["reason"].partition(". ")[0],
        ]
        table.add_row(*map(Text, cells))
    return table


def _subscriber(known: dict[str, Any]) -> str:
    return str(known.get("supi") or (f"TEID {known['teid']}" if "teid" in known else known.get("ue_ip", "")))


def _sentences(summary: dict[str, Any]) -> list[str]:
    packets, total = summary["packets"], sum(summary["incidents_by_kind"].values())
    ignored = {reason: count for reason, count in summary["ignored"].items() if count}
    found = f"{total:,} incident{'s' * (total != 1)}" if total else "No incidents"
    if total > _MAX_SHOWN:
        found += f" (the {_MAX_SHOWN} largest are shown)"
    exports = summary.get("exports")
    read = [f"{packets:,} packets"] * bool(packets or not exports)
    read += [f"{exports['records']:,} flow records"] if exports else []
    sentences = [
        f"{found} in {', '.join(read)} and {summary['flows']:,} flows, judged by {summary['model']} "
        f"({summary['profile']}) in {summary['seconds']:.1f} s."
    ]
    if ignored:
        reasons = ", ".join(f"{count:,} {REASONS[reason]}" for reason, count in ignored.items())
        sentences.append(f"Ignored packets: {reasons}.")
    if exports and (unused := _unused_records(exports | summary.get("records", {}))):
        sentences.append(f"Not judged: {unused}.")
    if not summary["flows"] and exports:
        sentences.append("There was nothing to judge: no usable flow record was read.")
    elif not summary["flows"]:
        sentences.append(
            "There was nothing to judge: "
            + ("no packet held readable IP traffic." if packets else "no packets were read.")
        )
    return sentences


def _unused_records(counts: dict[str, int]) -> str:
    return ", ".join(f"{counts[name]:,} {text}" for name, text in RECORD_REASONS.items() if counts.get(name))


RECORD_REASONS = {
    "no_template": "sets with no template",
    "no_addresses": "records with no addresses",
    "counters_only": "samples of counters only",
    "other_samples": "samples of other kinds",
    "ignored_empty": "records of no packets",
    "malformed": "malformed messages",
    "bad_lines": "bad lines",
    "other_lines": "lines that are not IP flows",
    "other_packets": "packets that are not exports",
    "lost_records": "records lost on the way",
    "lost_datagrams": "datagrams lost on the way",
    "refused": "messages from unlisted exporters",
    "dropped": "messages that found the queue full",
}
REASONS = {
    "not_ip": "not IP (such as ARP)",
    "link_type": "of an unreadable link type",
    "truncated": "captured too short",
    "malformed": "malformed",
    "gtpu_signalling": "GTP-U signalling",
    "tunnel_fragment": "later fragments of tunnel packets already counted",
}
