"""The probe's own troubles, found in its counters. It takes data and a time, and reads no clock."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ids_plugin.features.probe.extractor import CHURN
from ids_plugin.flow.record import SECOND
from ids_plugin.formats.health import HealthEvent
from ids_plugin.settings import Settings

MAX_LAG_SECONDS = 2.0
REMIND_AFTER = 3600 * SECOND

RECOVERIES = {
    "capture_loss": "packets are no longer being dropped",
    "overload": "the probe is keeping up again",
    "link_down": "the interface is up again",
    "link_silent": "packets are arriving again",
    "one_way": "both directions are seen again",
    "mostly_ipsec": "most traffic is readable again",
    "pfcp_ignored": "PFCP is being followed",
    "sessions_full": "the subscriber table has room again",
    "windows_full": "the windows last long enough again",
    "export_loss": "flow records are no longer being lost",
    "export_unusable": "all flow records can be used again",
    "exports_silent": "flow records are arriving again",
    "meter_restarted": "NFStream's worker is running steadily",
    "state_unsaved": "the state is being saved again",
    "reload_failed": "the configuration has been reloaded",
}
"""Every code that is raised here, and what is said when it is over."""

# A counter that should stand still, and what it means when it does not.
_LOSSES = {
    ("verdicts", "shed"): (
        "overload",
        "{:,} flows went unjudged, the busiest hosts' first; raise workers, or use a faster profile",
    ),
    ("meter", "dropped_overload"): ("overload", "NFStream shed {:,} packets; use the native meter"),
    ("meter", "flows_cut_early"): ("overload", "{:,} flows were cut early; raise limits.flows"),
    ("incidents", "closed_early"): ("overload", "{:,} incidents were closed early, as too many are open"),
    ("exports", "lost_records"): (
        "export_loss",
        "{:,} records were lost on the way; raise net.core.rmem_max",
    ),
    ("exports", "lost_datagrams"): (
        "export_loss",
        "{:,} datagrams were lost on the way; raise net.core.rmem_max",
    ),
    ("exports", "dropped"): ("overload", "{:,} export messages found the queue full; use a faster profile"),
    ("exports", "refused"): ("export_unusable", "{:,} messages came from addresses not in exports.exporters"),
    ("exports", "no_template"): ("export_unusable", "{:,} sets had no template; send templates more often"),
    ("exports", "malformed"): ("export_unusable", "{:,} export messages were malformed; check the exporter"),
    ("exports", "bad_lines"): (
        "export_unusable",
        "{:,} lines of a log were unreadable; replay it to see why",
    ),
    ("meter", "nfstream_restarts"): ("meter_restarted", "NFStream's worker failed and was restarted"),
    ("subscribers", "pfcp_messages_table_full"): (
        "sessions_full",
        "{:,} PFCP messages found no room; raise subscribers.max_sessions",
    ),
}


class Finding(NamedTuple):
    code: str
    message: str
    interface: str = ""


@dataclass
class _Share:
    """Whether one total is most of another. A verdict stands until there is enough traffic for the next."""

    part: str
    whole: str
    enough: int
    most: float
    finding: Finding
    holds: bool = False
    since: tuple[int, int, int] | None = None

    def check(self, now: int, census: dict[str, int], window: int) -> bool:
        began, part, whole = self.since = self.since or (now, 0, 0)
        if now - began >= window and census[self.whole] - whole >= self.enough:
            self.holds = census[self.part] - part > self.most * (census[self.whole] - whole)
            self.since = now, census[self.part], census[self.whole]
        return self.holds


class Health:
    """A trouble is raised at once, repeated hourly, and recovered once it has been gone for a window.

    So however it flaps, it makes at most two events in a window.
    """

    def __init__(self, settings: Settings) -> None:
        self._window = settings.health.window_seconds * SECOND
        self._silence = settings.health.silence_seconds
        self._follows_pfcp = bool(settings.subscribers.n4_peers)
        self._windows = settings.limits.windows
        self._reused: deque[tuple[int, int]] = deque()
        self._totals: dict[tuple[str, ...], int] = {}
        self._heard: dict[str, int] = {}
        self._raised: dict[tuple[str, str], int] = {}
        self._last_seen: dict[tuple[str, str], int] = {}
        one_way = Finding("one_way", "nearly all TCP is seen in one direction only; mirror both")
        ipsec = Finding(
            "mostly_ipsec", "most packets are IPsec, and cannot be judged; tap behind the gateway"
        )
        self._shares = [
            _Share("one_way_exchanges", "exchanges", 20, 0.9, one_way),
            _Share("ipsec_packets", "packets", 100, 0.5, ipsec),
        ]

    def check(self, now: int, counters: dict[str, Any], known: list[Finding]) -> list[HealthEvent]:
        """`known` are the present troubles that no counter shows."""
        events = []
        for code, message, interface in [
            *known,
            *self._on_links(now, counters),
            *self._on_exports(now, counters),
            *self._inside(now, counters),
        ]:
            key = code, interface
            self._last_seen[key] = now
            if key not in self._raised or now - self._raised[key] >= REMIND_AFTER:
                self._raised[key] = now
                events.append(HealthEvent(now, code, "raised", message, interface))
        for code, interface in list(self._raised):
            if now - self._last_seen[code, interface] >= self._window:
                del self._raised[code, interface]
                events.append(HealthEvent(now, code, "recovered", RECOVERIES[code], interface))
        return events

    def active(self) -> dict[str, int]:
        raised = {code for code, _ in self._raised}
        return {code: int(code in raised) for code in RECOVERIES}

    def _growth(self, total: int, *key: str) -> int:
        before, self._totals[key] = self._totals.get(key, 0), total
        return total - before

    def _on_links(self, now: int, counters: dict[str, Any]) -> Iterator[Finding]:
        for name, link in counters.get("interfaces", {}).items():
            if self._growth(link["received"], name, "received") or not link["up"] or name not in self._heard:
                self._heard[name] = now
            if not link["up"]:
                yield Finding("link_down", "the interface is down or gone; capture resumes with it", name)
            elif now - self._heard[name] >= self._silence * SECOND:
                yield Finding(
                    "link_silent", f"no packet for {self._silence} s; check the mirror or tap", name
                )
            if dropped := self._growth(link["dropped"], name, "dropped"):
                remedy = "raise capture.buffer_mb, or narrow capture.filter"
                yield Finding("capture_loss", f"the kernel dropped {dropped:,} packets; {remedy}", name)

    def _on_exports(self, now: int, counters: dict[str, Any]) -> Iterator[Finding]:
        if not (troubles := counters.get("export_troubles")):
            return
        if troubles["state_unsaved"]:
            yield Finding("state_unsaved", troubles["state_unsaved"])
        if self._growth(counters["exports"]["records"], "exports", "records") or "" not in self._heard:
            self._heard[""] = now
        if now - self._heard[""] >= self._silence * SECOND:
            missing = "".join(f", and {path} cannot be opened" for path in troubles["missing_logs"])
            yield Finding(
                "exports_silent", f"no flow record for {self._silence} s{missing}; check the source"
            )
        for name, total in counters["records"].items():
            if name.startswith("ignored_no_") and (count := self._growth(total, "records", name)):
                columns = name.removeprefix("ignored_no_").replace("_and_", ", ")
                yield Finding("export_unusable", f"the model needs {columns}, which {count:,} records lack")

    def _inside(self, now: int, counters: dict[str, Any]) -> Iterator[Finding]:
        if (lag := counters["lag_seconds"]) > MAX_LAG_SECONDS:
            yield Finding(
                "overload",
                f"the probe is {lag:.1f} s behind the link; give it more workers, on cores of their own",
            )
        for (section, name), (code, message) in _LOSSES.items():
            if count := self._growth(counters.get(section, {}).get(name, 0), section, name):
                yield Finding(code, message.format(count))
        if self._churns(now, counters["features"]):
            remedy = "so a slow attack may be missed; raise limits.windows"
            yield Finding("windows_full", f"every window was replaced within {CHURN // SECOND} s, {remedy}")
        # Heartbeats may be minutes apart, and only a restart can configure peers, so this one stays raised.
        if counters["subscribers"]["pfcp_packets_untrusted"] and not self._follows_pfcp:
            yield Finding("pfcp_ignored", "PFCP is seen but not followed; set subscribers.n4_peers")
        for share in self._shares:
            if share.check(now, counters["census"], self._window):
                yield share.finding

    def _churns(self, now: int, features: dict[str, int]) -> bool:
        total, limit = features.get("windows_reused", 0), features.get("windows_limit", 0)
        self._reused.append((now, total))
        while now - self._reused[0][0] > CHURN:
            self._reused.popleft()
        # A dataset schema's windows are small by its own definition, and no setting widens them.
        return self._windows // 2 <= limit <= total - self._reused[0][1]
