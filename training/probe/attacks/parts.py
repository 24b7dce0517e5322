"""The hosts of a made-up attack, and the steps that several kinds share."""

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.flow.record import HAS_ICMP, ICMP
from ids_plugin.synthetic.script import Ends, Numbers, Script, client_ports, ipv4, joined
from training.probe.dice import Dice

ATTACKER, VICTIM = ipv4("10.45.3.3"), ipv4("203.0.113.10")
UNREACHABLE = 3
Staged = tuple[Array, Array]


def script(dice: Dice, starts: Numbers, ends: Ends) -> Script:
    return Script(starts, ends, dice.spread(0.0002, 0.3), dice.one_of(20, 32))


def source_ports(dice: Dice, count: int, fixed: float) -> Array:
    return np.full(count, dice.integers(1024, 65000)) if dice.chance(fixed) else client_ports(dice, count)


def with_icmp_errors(dice: Dice, packets: Array, share: float) -> Array:
    errors = packets[dice.some(share, len(packets))]
    errors["src_lo"], errors["dst_lo"] = errors["dst_lo"].copy(), errors["src_lo"].copy()
    errors["protocol"], errors["src_port"], errors["dst_port"], errors["tcp_flags"] = ICMP, 0, 0, 0
    errors["icmp_type"], errors["marks"] = UNREACHABLE, HAS_ICMP
    errors["bytes"] = np.minimum(errors["bytes"] + 28, 576)
    errors["time"] = errors["end"] = errors["time"] + int(dice.spread(100, 100_000))
    return joined([packets, errors])
