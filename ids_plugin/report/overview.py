"""What happened, in a few lines, and who was most involved."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ids_plugin.incidents.kinds import kind_named
from ids_plugin.report.events import Incident
from ids_plugin.report.wording import SEVERITY_NAMES, counted, duration, listed, moment

_RANKED = 5


class Party(NamedTuple):
    name: str
    severity: int
    incidents: int
    packets: int
    note: str


def title_of(incident: Incident) -> str:
    return kind_named(incident.kind).title


def source_of(incident: Incident) -> str:
    if incident.source_role == "reflector" and incident.sources == 1:
        return f"{incident.src_ip} (reflector)"
    return _with_others(incident.src_ip, incident.sources, incident.source_role == "reflector")


def target_of(incident: Incident) -> str:
    return _with_others(incident.dest_ip, incident.targets, False)


def _with_others(address: str, count: int, reflectors: bool) -> str:
    if count <= 1:
        return address
    # Large counts are estimates, so their last digits would mislead.
    others = count - 1 if count < 100 else round(count, 2 - len(str(count)))
    noun = "other reflector" if reflectors else "other"
    return f"{address} and {'about ' * (count >= 100)}{counted(others, noun)}"


def headline(incidents: Sequence[Incident]) -> str:
    if not incidents:
        return "No incidents"
    worst = incidents[0].severity
    share = sum(each.severity == worst for each in incidents)
    which = f"{share:,} " if share < len(incidents) else "all " * (share > 1)
    return f"{counted(len(incidents), 'incident')}, {which}of {SEVERITY_NAMES[worst]} severity"


def story(incidents: Sequence[Incident]) -> list[str]:
    worst = incidents[0]
    subscriber = f" Subscriber: {worst.subscriber_name}." if worst.subscriber_name else ""
    kinds = Counter(map(title_of, incidents))
    common = [f"{title} ({count:,})" for title, count in kinds.most_common(10)]
    lines = [
        f"The worst: {title_of(worst)} on {target_of(worst)} from {source_of(worst)}, "
        f"{counted(worst.packets, 'packet')} in {duration((worst.end - worst.start).total_seconds())} "
        f"from {moment(worst.start)} UTC.{subscriber}"
    ]
    if len(incidents) > 1:
        more = [counted(len(kinds) - len(common), "other kind")] * (len(kinds) > len(common))
        lines.append(f"By kind: {listed(common + more)}.")
    roles: defaultdict[str, set[str]] = defaultdict(set)
    for each in incidents:
        if each.subscriber_name:
            roles[_subscriber_role(each)].add(each.subscriber_name)
    if roles:
        parts = [f"{len(names):,} as {role}" for role, names in sorted(roles.items())]
        lines.append(f"Subscribers involved: {listed(parts)}.")
    if unclosed := sum(each.state != "close" for each in incidents):
        lines.append(f"{counted(unclosed, 'incident')} had not ended when these alerts were written.")
    return lines


def rankings(incidents: Sequence[Incident]) -> dict[str, list[Party]]:
    """A reflector, or one address of many, is no culprit, so it is not ranked as a source."""
    attackers = [each for each in incidents if each.source_role == "attacker"]
    subscribers = [each for each in incidents if each.subscriber_name]
    return {
        "sources": _rank(attackers, lambda each: each.src_ip, title_of),
        "targets": _rank(
            [each for each in incidents if each.targets <= 1], lambda each: each.dest_ip, title_of
        ),
        "subscribers": _rank(subscribers, lambda each: each.subscriber_name, _subscriber_role),
    }


def _subscriber_role(incident: Incident) -> str:
    role = incident.subscriber.get("role")
    if role == "source" and incident.source_role != "attacker":
        return "reflector" if incident.source_role == "reflector" else "one source of many"
    return str(role) if role in ("source", "target") else "source or target"


def _rank(
    incidents: Sequence[Incident], name: Callable[[Incident], str], note: Callable[[Incident], str]
) -> list[Party]:
    groups: defaultdict[str, list[Incident]] = defaultdict(list)
    for each in incidents:
        groups[name(each)].append(each)
    parties = (
        Party(
            key,
            group[0].severity,
            len(group),
            sum(each.packets for each in group),
            ", ".join(list(dict.fromkeys(map(note, group)))[:3]),
        )
        for key, group in groups.items()
    )
    return sorted(parties, key=lambda party: (party.severity, -party.packets))[:_RANKED]
