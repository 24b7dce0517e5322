"""Why an incident was raised, in two sentences."""

import functools
import re
from collections.abc import Mapping

from ids_plugin.flow.record import SECOND
from ids_plugin.incidents.alert import Totals

_PHRASES = 3
_PLURAL_OF_ONE = re.compile(r"^(1 (?:new |active |neighbouring )?\w+?)(ies|s)\b")


def what_was_seen(kind: str, totals: Totals, duration: int) -> str:
    sources, targets = _estimate(totals.sources, "source"), _estimate(totals.targets, "host")
    flows = _count(totals.flows, "flow") if totals.flows > 1 else ""
    if kind == "port_scan":
        seen = f"{_estimate(totals.ports, 'port')} on {targets}"
    elif kind == "host_sweep":
        seen = f"{targets} probed"
    elif kind in ("brute_force", "slow_dos", "http_flood") and flows:
        seen = f"{_count(totals.flows, 'connection')} from {sources} to {targets}"
    else:
        packets = _count(totals.src_packets, "packet") + (f" in {flows}" if flows else "")
        seen = f"{packets} from {sources} to {targets}"
    sentence = f"{seen} in {_figure(max(duration / SECOND, 0.001))} s"
    for outcome, count in (("refused", totals.refused), ("unanswered", totals.unanswered)):
        if flows and count * 2 > totals.flows:
            sentence += f", {count / totals.flows:.0%} {outcome}"
    return f"{sentence[0].upper()}{sentence[1:]}."


def decisive(evidence: Mapping[str, float], phrases: Mapping[str, str]) -> str:
    """The features that weighed most, as a sentence to follow the first."""
    telling = (column for column, value in evidence.items() if value or "{" in phrases[column])
    drivers: dict[str, None] = {}
    for column in telling:
        drivers[_phrase(phrases[column], evidence[column])] = None
        if len(drivers) == _PHRASES:
            break
    return f" Decisive: {'; '.join(drivers)}." if drivers else ""


@functools.lru_cache(4096)
def _phrase(template: str, value: float) -> str:
    if "{}" in template:
        return _PLURAL_OF_ONE.sub(_singular, template.format(_figure(value)))
    return template.format(value)


def _singular(match: re.Match[str]) -> str:
    return match[1] + "y" * (match[2] == "ies")


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _count(number: int, noun: str) -> str:
    return f"one {noun}" if number == 1 else f"{number:,} {noun}s"


def _estimate(number: int, noun: str) -> str:
    return (
        _count(number, noun) if number < 100 else f"about {_count(round(number, 2 - len(str(number))), noun)}"
    )
