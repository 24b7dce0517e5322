"""Made-up attacks, over a wider range of rates, sizes and outcomes than the lab can record.

Each returns its packets and its attackers. They are written to no wire, so sources may be forged.
"""

from collections.abc import Callable

from training.probe.attacks import floods, scans, services
from training.probe.attacks.parts import Staged
from training.probe.dice import Dice

ATTACKS: list[tuple[str, Callable[[Dice], Staged], int]] = [
    ("port_scan", scans.port_scan, 8),
    ("port_scan", scans.protocol_scan, 1),
    ("host_sweep", scans.host_sweep, 8),
    ("syn_flood", floods.syn_flood, 7),
    ("anomaly", floods.odd_flag_flood, 1),
    ("udp_flood", floods.udp_flood, 8),
    ("icmp_flood", floods.icmp_flood, 4),
    ("amplification", floods.amplification, 5),
    ("amplification", floods.modest_amplification, 2),
    ("http_flood", services.http_flood, 8),
    ("slow_dos", services.slow_dos, 6),
    ("brute_force", services.brute_force, 5),
]
"""Each with its kind, and its share of the scenes."""
