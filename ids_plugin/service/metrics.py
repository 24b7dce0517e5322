"""The daemon's counters under Prometheus names."""

import contextlib
import logging
import re
from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
from prometheus_client.registry import Collector

from ids_plugin.errors import IdsError
from ids_plugin.settings import MetricsSettings, host_and_port

PREFIX = "ids_plugin_"
_LINK, _SINK = "interfaces/(?P<interface>.+)/", "sinks/(?P<sink>.+)/"

# A number goes to the first pattern that matches its path in the counters. The groups are its labels.
METRICS = {
    "interface_packets_total": (_LINK + "received", "Packets that passed the filter, dropped or not."),
    "interface_dropped_packets_total": (_LINK + "dropped", "Packets that found the kernel's ring full."),
    "interface_up": (_LINK + "up", "1 while the interface is up and captured from."),
    "ring_fill_ratio": (_LINK + "ring_fill", "The share of the ring that waits to be read."),
    "lag_seconds": ("lag_seconds", "How far reading is behind the link."),
    "packets_total": ("packets", "Packets read."),
    "ignored_packets_total": ("ignored/(?P<reason>.+)", "Packets that belong to no flow."),
    "export_table_size": ("exports/(?P<table>streams|templates|sets_held)", "What the collector remembers."),
    "export_events_total": (
        "exports/(?P<event>.+)",
        "Messages, records, losses and faults of exports and logs.",
    ),
    "records_total": ("records/received", "Flow records decoded."),
    "ignored_records_total": ("records/ignored_(?P<reason>.+)", "Those that lack what the model needs."),
    "stray_records_total": ("records/strays", "Those judged apart, since their time was past."),
    "records_held": ("records/held", "Those that wait for their time."),
    "records_wait_seconds": ("records/wait_seconds", "How long a moment's records are waited for."),
    "unspread_packets_total": ("records/unspread_packets", "Packets past a record's 1,800th active second."),
    "meter_dropped_packets_total": ("meter/dropped_(?P<reason>.+)", "Packets that NFStream lost."),
    "flows_total": ("meter/flows", "Flows begun."),
    "flows_open": ("meter/flows_open", "Flows with packets that are yet to be judged."),
    "flows_open_limit": ("meter/flows_open_limit", "Room for open flows."),
    "flows_cut_early_total": ("meter/flows_cut_early", "Flows reported early for lack of room."),
    "nfstream_pending_packets": ("meter/nfstream_pending", "Packets that NFStream has yet to report."),
    "nfstream_packets_total": ("meter/nfstream_(?P<path>metered|bypassed)", "Packets through or past it."),
    "nfstream_events_total": ("meter/nfstream_(?P<event>.+)", "Its restarts and flushes."),
    "windows": ("features/windows", "Host, pair and service windows held."),
    "windows_limit": ("features/windows_limit", "Room for windows."),
    "windows_reused_total": ("features/windows_reused", "Idle windows that gave way to new ones."),
    "verdicts_total": ("verdicts/judged", "Slices of flows judged."),
    "attack_verdicts_total": ("verdicts/flagged", "Those judged to be attacks."),
    "overturned_verdicts_total": ("verdicts/overturned_to_(?P<to>.+)", "Those that the experts reversed."),
    "allowed_verdicts_total": ("verdicts/allowed", "Attack verdicts silenced by the `alerts` settings."),
    "shed_verdicts_total": ("verdicts/shed", "Slices left unjudged to catch up."),
    "drift_ratio": ("drift", "How far traffic is from what the model was trained on, from 0 to 1."),
    "incidents_total": ("incidents/opened", "Incidents opened."),
    "incidents_open": ("incidents/open", "Incidents open now."),
    "incidents_closed_early_total": ("incidents/closed_early", "Incidents closed for lack of room."),
    "sessions": ("subscribers/sessions", "PFCP sessions held."),
    "sessions_limit": ("sessions_limit", "Room for sessions."),
    "pfcp_packets_total": ("subscribers/pfcp_packets_(?P<origin>.+)", "Packets on the PFCP port."),
    "pfcp_messages_total": ("subscribers/pfcp_messages_(?P<outcome>.+)", "Messages from trusted peers."),
    "subscriber_events_total": (
        "subscribers/(?P<event>.+)",
        "Sessions started, expired, restored and so on.",
    ),
    "flow_packets_total": ("census/packets", "Packets in reported flows."),
    "ipsec_packets_total": ("census/ipsec_packets", "Those that are IPsec outside GTP-U."),
    "tcp_exchanges_total": ("census/exchanges", "Slices of TCP flows that carry data."),
    "one_way_tcp_exchanges_total": ("census/one_way_exchanges", "Those seen in one direction only."),
    "spool_depth": (_SINK + "depth", "Events waiting for a sink."),
    "sink_events_total": (_SINK + "(?P<stage>recovered|accepted|resent|sent)", "Events through a sink."),
    "sink_dropped_events_total": (_SINK + "dropped/(?P<reason>[^/]+)", "Events that a sink lost."),
    "reloads_total": ("reloads/(?P<outcome>.+)", "Reloads, applied or failed."),
    "health_raised": ("health/(?P<code>.+)", "1 from a health event until its recovery."),
}


class Metrics(Collector):
    """The loop replaces `counters` whole, so a scrape touches nothing that capture uses."""

    def __init__(self) -> None:
        self.counters: dict[str, Any] = {}

    def collect(self) -> Iterator[Metric]:
        counters = self.counters
        numbers = dict(flattened(counters))
        for name, (pattern, meaning) in METRICS.items():
            family = name.removesuffix("_total")
            metric = Metric(PREFIX + family, meaning, "gauge" if family == name else "counter")
            for path in list(numbers):
                if match := re.fullmatch(pattern, path):
                    metric.add_sample(PREFIX + name, match.groupdict(), numbers.pop(path))
            if metric.samples:
                yield metric
        model = Metric(PREFIX + "model", "The model and profile in use.", "info")
        model.add_sample(
            PREFIX + "model_info", {key: counters.get(key, "") for key in ("model", "profile")}, 1
        )
        yield model


def flattened(counters: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in counters.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}/")
        elif isinstance(value, int | float):
            yield prefix + name, value


@contextlib.contextmanager
def serving(metrics: Metrics, settings: MetricsSettings) -> Iterator[None]:
    log, registry = logging.getLogger(__name__), CollectorRegistry()
    registry.register(metrics)
    ProcessCollector(registry=registry)
    host, port = host_and_port(settings.listen)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        problem = f"cannot serve metrics on {settings.listen}: {error.strerror}"
        if "listen" in settings.model_fields_set:
            raise IdsError(f"{problem}; change metrics.listen, or stop what uses it") from None
        log.warning("Warning: %s; using a free port. Set metrics.listen to choose one.", problem)
        server, _ = start_http_server(0, host, registry)
    log.info("Metrics are at http://%s:%d/metrics", settings.listen.rpartition(":")[0], server.server_port)
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
