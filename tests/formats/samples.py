"""Alerts and health events made by hand, ordinary and extreme."""

from dataclasses import replace

import numpy as np

from ids_plugin.flow.address import halves
from ids_plugin.flow.record import FLOW, SECOND, TCP, as_flow
from ids_plugin.formats.health import HealthEvent
from ids_plugin.incidents.alert import Alert, Totals
from ids_plugin.incidents.kinds import KINDS, kind_named
from ids_plugin.subscribers.subscriber import Slice, Subscriber

TIME = 1_772_600_767_000_089  # 2026-03-04T05:06:07.000089Z
UE, SERVER, SUPI = "10.45.0.2", "198.51.100.7", "imsi-001010000000001"
SUBSCRIBER = Subscriber("source", UE, 7, 9, SUPI, "msisdn-1555", "imei-35", "internet", Slice(1, "00000a"))
VOTE = {"role": "G", "learner": "HGB", "fraction": 1.0, "verdict": "attack", "score": 0.9995115676863822}
AWKWARD = 'a|b\\c=d "e"\nCEF:0|x src=6.6.6.6\r é网🛰 \\'
HEALTH = HealthEvent(TIME, "link_down", "raised", "the interface is down", "eth1")


def flow(source=UE, target=SERVER, **fields):
    record = np.zeros(1, FLOW)[0]
    record["src_hi"], record["src_lo"] = halves(source)
    record["dst_hi"], record["dst_lo"] = halves(target)
    usual = {"protocol": TCP, "src_port": 40000, "dst_port": 443, "flow_id": 2**52 - 1, "first": TIME}
    for name, value in (usual | fields).items():
        record[name] = value
    return as_flow(record)


def alert(kind="syn_flood", **changes):
    usual = Alert(
        incident="73fe5733a2c21455",
        sequence=1,
        state="open",
        time=TIME,
        kind=kind_named(kind),
        first=TIME - 3 * SECOND,
        last=TIME - SECOND,
        flow=flow(),
        samples=[flow(dst_port=port) for port in (1, 2, 3)],
        source_role="attacker",
        totals=Totals(200, 300, 40, 15_000, 2_000, 160, 0, 1, 1, 1),
        reason="300 packets in 200 flows from one source to one host in 2 s, 80% unanswered.",
        evidence={"pair_long_ports": 224.0, "source_long_half_open": 0.5},
        votes=[VOTE],
        model="probe",
        profile="balanced",
        application="",
        subscriber=SUBSCRIBER.as_dict(),
        row=np.arange(80, dtype=np.float32),
    )
    return replace(usual, **changes)


def variety():
    """Every kind, state and role, and each optional part both present and absent."""
    target = replace(SUBSCRIBER, role="target", ue_ip="2001:db8::2").as_dict()
    return [
        *(alert(kind, incident=f"{number:016x}") for number, kind in enumerate([*KINDS, "Exploits"])),
        alert(state="update", sequence=2, source_role="one_of_many", subscriber=None, application="TLS"),
        alert(state="close", sequence=3, subscriber={"teid": 0}, evidence={}),
        alert(
            flow=flow("2001:db8::1", "2001:db8::2", protocol=58), subscriber=target, source_role="reflector"
        ),
        alert(flow=flow("2001:db8::1", SERVER, protocol=253), evidence={"rate": np.inf, "gap": np.nan}),
        alert(AWKWARD, subscriber={"role": "source", "supi": AWKWARD, "dnn": AWKWARD}, model=AWKWARD),
        alert(time=2**62, first=-(2**62), last=2**62, samples=[flow(first=2**62)]),
    ]


def largest(letter, columns=80, name_length=30):
    """Each text from the wire is as long as its field allows, and each number is huge."""
    wide = "ffff:" * 7
    wide_flow = flow(wide + "fffe", wide + "ffff", src_packets=2**62, dst_packets=2**62)
    identity, name = letter * (255 // len(letter.encode())), letter * name_length
    subscriber = replace(SUBSCRIBER, supi=identity, gpsi=identity, pei=identity, dnn=identity[:100])
    return alert(
        name,
        flow=wide_flow,
        samples=[wide_flow] * 3,
        totals=Totals(*[2**61] * 10),
        subscriber=subscriber.as_dict(),
        reason=name * 4,
        evidence={f"{number}{name}": -1.2345678901234567e-30 for number in range(6)},
        votes=[VOTE | {"role": name, "learner": name}] * 8,
        model=name,
        profile=name,
        application=name,
        row=np.random.default_rng(1).random(columns, np.float32),
    )
