"""Values as Argus names and computes them, for the two datasets that it made."""

from collections.abc import Sequence

import numpy as np

from ids_plugin.compiled import Array, Record, inline
from ids_plugin.flow.detail import AFTER_PAUSE, IN_BURST, UNSEEN
from ids_plugin.flow.record import FIRST, HAS_ICMP, ICMPV6, RST, TCP


def _numbered(spellings: Sequence[str]) -> tuple[tuple[str, ...], Array]:
    """The distinct spellings, and each given one's place among them."""
    distinct = tuple(dict.fromkeys(spellings))
    return distinct, np.array([distinct.index(spelling) for spelling in spellings], np.uint8)


_KEYWORDS = """
    ip icmp igmp ggp ipnip st2 tcp cbt egp igp bbn-rcc nvp pup argus emcon xnet chaos udp mux dcn hmp prm
    xns-idp trunk-1 trunk-2 leaf-1 leaf-2 rdp irtp iso-tp4 netblt mfe-nsp merit-inp sep 3pc idpr xtp ddp
    idpr-cmtp tp++ il ipv6 sdrp ipv6-route ipv6-frag idrp rsvp gre mhrp bna esp ah i-nlsp swipe narp mobile
    tlsp skip ipv6-icmp ipv6-no ipv6-opts any cftp any sat-expak kryptolan rvd ippc any sat-mon visa ipcv
    cpnx cphb wsn pvp br-sat-mon sun-nd wb-mon wb-expak iso-ip vmtp secure-vmtp vines ttp nsfnet-igp dgp tcf
    eigrp ospf sprite-rpc larp mtp ax.25 ipip micp aes-sp3-d etherip encap pri-enc gmtp ifmp pnni pim aris
    scps qnx a/n ipcomp snp compaq-peer ipx-n-ip vrrp pgm zero l2tp ddx iatp stp srp uti smp sm ptp isis
    fire crtp crudp sccopmce iplt sps pipe sctp fc rsvp
""".split()  # noqa: SIM905
PROTOCOLS, _PROTOCOL_PLACES = _numbered(
    [*_KEYWORDS, *("ib" if number == 253 else "unas" for number in range(len(_KEYWORDS), 256))]
)

_SERVICE_CLASSES = (
    {8 * level: f"cs{level}" for level in range(8)}
    | {8 * level + 2 * drop: f"af{level}{drop}" for level in range(1, 5) for drop in range(1, 4)}
    | {46: "ef"}
)
DSCPS = tuple(_SERVICE_CLASSES.get(code, str(code)) for code in range(64))

_ICMP_TYPES = {0: "ECR", 4: "SRC", 5: "RED", 8: "ECO", 9: "RTA", 10: "RTS", 11: "TXD", 12: "PAR"} | dict(
    enumerate(["TST", "TSR", "IRQ", "IRR", "MAS", "MSR"], start=13)
)
_ICMPV6_TYPES = {2: "PTB", 3: "TXT", 128: "ECO", 129: "ECR", 130: "MRQ", 131: "MHR", 143: "MHR"} | dict(
    enumerate(["NRS", "NRA", "NNS", "NNA", "RED"], start=133)
)
_UNREACHABLE = "N H O P F S NU HU ISO NPRO HPRO NTOS HTOS FIL PRE CUT".split()  # noqa: SIM905
_UNREACHABLE_V6 = ["NR", "AD", "BS", "AR", "P", "SF", "RR", "ES"]
_CODES = 17


def _icmp_state(ipv6: bool, kind: int, code: int) -> str:
    if kind == (1 if ipv6 else 3):
        return "UR" + "".join((_UNREACHABLE_V6 if ipv6 else _UNREACHABLE)[code : code + 1])
    return (_ICMPV6_TYPES if ipv6 else _ICMP_TYPES).get(kind, "UNK")


# The first five are in the order of the stages in flow/detail.py.
_FLOW_STATES = ("INT", "REQ", "ACC", "CON", "FIN", "RST", "RSP")
INT, REQ, ACC, CON, FINISHED, RESET, RSP = range(len(_FLOW_STATES))
STATES, _STATE_PLACES = _numbered(
    [*_FLOW_STATES, *(_icmp_state(bool(ipv6), *message) for ipv6, *message in np.ndindex(2, 256, _CODES))]
)
_ICMP_PLACES = _STATE_PLACES[len(_FLOW_STATES) :].reshape(2, 256, _CODES)


@inline
def protocol(flow: Record) -> int:
    return int(_PROTOCOL_PLACES[flow.protocol])


@inline
def state(flow: Record) -> int:
    if flow.marks & HAS_ICMP:
        code = min(flow.icmp_code, _CODES - 1)
        return int(_ICMP_PLACES[int(flow.protocol == ICMPV6), flow.icmp_type, code])
    if flow.protocol == TCP and flow.detail.stage != UNSEEN:
        return RESET if (flow.src_flags | flow.dst_flags) & RST else int(flow.detail.stage)
    if flow.dst_packets:
        return CON if flow.src_packets else RSP
    return INT if flow.marks & FIRST else REQ


@inline
def seconds(flow: Record) -> float:
    return float((flow.last - flow.first) * 1e-6)


@inline
def rate(packets: int, duration: float) -> float:
    """The first packet only starts the clock."""
    return (packets - 1) / duration if packets > 1 and duration > 0 else 0.0


@inline
def load(packets: int, size: int, duration: float) -> float:
    """Bits a second, less one packet of the mean size."""
    return (size - size // packets) * 8 / duration if packets > 1 and duration > 0 else 0.0


@inline
def mean_size(packets: int, size: int) -> float:
    return size / max(packets, 1)


@inline
def window(flow: Record, side: Record) -> int:
    """Argus records none for a flow's lone first packet, and the datasets mostly show 0."""
    lone = flow.marks & FIRST and flow.src_packets + flow.dst_packets == 1
    return 0 if lone else int(np.int64(side.window) << side.scale)


@inline
def interval(side: Record) -> float:
    """The mean, in milliseconds."""
    return float(side.waited / max(side.intervals, 1) / 1000)


@inline
def jitter(side: Record) -> float:
    """The intervals' standard deviation in milliseconds, with a slip that UNSW-NB15 inherited.

    Where a side sent both bursts and single segments, Argus scales the squares by 1,000 too little.
    """
    scale = 1e-3 if side.paces == IN_BURST | AFTER_PAUSE else 1e-6
    return float(np.sqrt(max(side.squares * scale / max(side.intervals, 1) - interval(side) ** 2, 0.0)))
