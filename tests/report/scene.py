"""The demo's attacks, shortened, among the ordinary traffic of the subscribers who take part in them."""

import copy
from datetime import UTC, datetime, timedelta

import numpy as np

from ids_plugin.synthetic.crowd import Crowd
from ids_plugin.synthetic.demo import START, attacks
from ids_plugin.synthetic.script import ipv4, joined
from ids_plugin.synthetic.writer import tunnelled, write_pcap

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


def write_scene(path, *, gtpu=True, kinds=None):
    """Returns the kind of attack that each frame belongs to, or "" for ordinary traffic."""
    random = np.random.default_rng(5)
    subscribers = ipv4("10.45.0.1", np.arange(200))
    parts = {kind: joined([packets])[:3000] for kind, packets in attacks(random, subscribers).items()}
    parts = {kind: packets for kind, packets in parts.items() if kinds is None or kind in kinds}
    parts[""] = Crowd(random, subscribers[[6, 22, 41, 77, 103, 150]]).traffic(90)
    labels = np.repeat(list(parts), [len(packets) for packets in parts.values()])
    order = np.concatenate([packets["time"] for packets in parts.values()]).argsort(kind="stable")
    packets = joined(parts.values())
    packets["time"] += START
    with path.open("wb") as file:
        write_pcap(file, [tunnelled(packets, subscribers) if gtpu else packets])
    return labels[order]


def alert(number=0, *, kind="port_scan", severity=3, second=0, counts=(), ids=(), **fields):
    """A closing alert from subscriber `number`."""
    source = f"10.45.{number // 250}.{number % 250 + 1}"
    start, end = ((NOON + timedelta(seconds=second + lasted)).isoformat() for lasted in (0, 20))
    flow = {"src_ip": source, "src_port": 40000, "dest_ip": "203.0.113.10", "dest_port": 80, "proto": "TCP"}
    flow |= {name: fields[name] for name in flow if name in fields}
    totals = {"flows": 9, "packets": 100 + number, "bytes": 9000, "sources": 1, "targets": 1, "ports": 9}
    ours = {
        "incident": f"{number:016x}",
        "sequence": 2,
        "state": "close",
        "kind": kind,
        "source_role": "attacker",
        "subscriber": {"role": "source", "ue_ip": source, "teid": number + 1, "supi": f"anon-{number}"},
        "reason": "Nine ports on one host in 20 s.",
        "counts": totals | dict(counts),
        "evidence": {"pair_long_ports": 9.0},
        "votes": [{"role": "G", "learner": "HGB", "fraction": 1.0, "verdict": "attack", "score": 0.75}],
        "samples": [flow | {"start": start, "pkts_toserver": 1, "pkts_toclient": 0}],
    }
    event = {"timestamp": end, "event_type": "alert", "host": "n3", **flow, "alert": {"severity": severity}}
    return copy.deepcopy(event | {"flow": {"start": start, "end": end}, "ids": ours | dict(ids)} | fields)


def health(state="raised", second=0, message="eth1 is silent"):
    return {
        "timestamp": (NOON + timedelta(seconds=second)).isoformat(),
        "event_type": "health",
        "host": "n3",
        "health": {"code": "silence", "state": state, "message": message},
    }
