"""The native meter against tshark, on every public capture of ordinary, mobile and oddly wrapped traffic."""

import shutil
import subprocess
from collections import Counter, defaultdict
from ipaddress import ip_address

import pytest

from ids_plugin.flow.record import DST_TUNNEL, SRC_TUNNEL
from tests.packets import meter

pytestmark = pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")

PORTS = {6: "tcp", 17: "udp", 132: "sctp"}
EXTENSIONS = {0: "ipv6.hopopts", 43: "ipv6.routing", 44: "ipv6.fraghdr", 60: "ipv6.dstopts"}
QFI = "gtp.ext_hdr.pdu_ses_con.qos_flow_id"
FIELDS = [
    *("frame.protocols", "gtp.message", "gtp.teid", QFI),
    *(f"ip.{name}" for name in ("src", "dst", "len", "proto", "id", "frag_offset", "flags.mf")),
    *(f"ipv6.{name}" for name in ("src", "dst", "plen", "nxt")),
    *(f"ipv6.fraghdr.{name}" for name in ("ident", "offset", "more")),
    *(f"{header}.nxt" for header in EXTENSIONS.values()),
    *(f"{protocol}.{end}port" for protocol in PORTS.values() for end in ("src", "dst")),
]
# Reassembly is off, so that tshark reports each frame as it was captured.
OPTIONS = ["ip.defragment", "ipv6.defragment", "tcp.desegment_tcp_streams", "tcp.analyze_sequence_numbers"]
# What follows these is a quotation or a payload, not the packet itself.
PAYLOADS = {"icmp", "icmpv6", "tcp", "sctp", "esp", "teredo"}
TUNNELS = {"gtp", "vxlan", "geneve"}

UNREADABLE_LINKS = {
    "nflog.pcap": "NFLOG",
    "ppp_linktype.pcap": "PPP",
    "wifi_radiotap.pcap": "IEEE802_11_RADIO",
    "srsran_gnb_zmq_ngap.pcap": "USER5",
}
CUT_SHORT = {"two_sections.pcapng"}


def dissect(path):
    command = ["tshark", "-n", "-r", path, "-T", "fields"]
    command += [f"-o{option}:FALSE" for option in OPTIONS] + [f"-e{field}" for field in FIELDS]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.fixture(scope="module")
def dissected(shared_data, tmp_path_factory):
    """tshark's lines for each file. It starts slowly, so it reads them all as one."""
    folders = [shared_data / "captures" / folder for folder in ("benign", "mobile", "formats")]
    paths = sorted(path for folder in folders for path in folder.iterdir())
    paths = [path for path in paths if path.name not in UNREADABLE_LINKS]
    paths.sort(key=lambda path: path.name in CUT_SHORT)  # mergecap stops where a file is cut.
    merged = tmp_path_factory.mktemp("tshark") / "merged.pcapng"
    subprocess.run(["mergecap", "-a", "-w", merged, *paths], capture_output=True, timeout=600)
    table = subprocess.run(["capinfos", "-TrcM", *paths], capture_output=True, text=True, timeout=600)
    counts = dict(line.split("\t") for line in table.stdout.splitlines())
    lines = iter(dissect(merged))
    files = {path: [next(lines) for _ in range(int(counts[str(path)]))] for path in paths}
    assert next(lines, None) is None
    return files


class Layers:
    """One line of tshark's output. A field has a value for each layer that holds it, outermost first."""

    def __init__(self, line):
        self._values = {name: text.split(",") for name, text in zip(FIELDS, line.split("\t"), strict=True)}
        self.names = self.text("frame.protocols").split(":")

    def text(self, field):
        return self._values[field].pop(0) if self._values[field] else ""

    def number(self, field):
        text = self.text(field)
        return int({"True": "1", "False": "0"}.get(text, text), 0) if text else None

    def ip_header(self, name):
        header = {"ends": [str(ip_address(self.text(f"{name}.{end}"))) for end in ("src", "dst")]}
        if name == "ip":
            header |= {"bytes": self.number("ip.len"), "protocol": self.number("ip.proto")}
            fragment = [self.number(f"ip.{field}") for field in ("id", "frag_offset", "flags.mf")]
        else:
            header |= {"bytes": self.number("ipv6.plen") + 40, "protocol": self.number("ipv6.nxt")}
            fragment = [0, 0, 0]
            while header["protocol"] in EXTENSIONS and not fragment[1]:
                if header["protocol"] == 44:
                    fragment = [self.number(f"ipv6.fraghdr.{field}") for field in ("ident", "offset", "more")]
                header["protocol"] = self.number(EXTENSIONS[header["protocol"]] + ".nxt")
        datagram = (*header["ends"], fragment[0]) if any(fragment[1:]) else None
        return header | {"ports": (0, 0), "datagram": datagram, "later": bool(fragment[1])}


def innermost(line, firsts):
    """The packet that a frame stands for, or why there is none. Notes first fragments in `firsts`."""
    layers, packet, tunnel = Layers(line), "not_ip", {}
    if layers.names == ["eth"]:  # The frame ends inside its Ethernet header.
        return "truncated"
    for name, following in zip(layers.names, [*layers.names[1:], None], strict=True):
        if name in ("ip", "ipv6"):
            packet = layers.ip_header(name) | tunnel
            if packet["datagram"] and not packet["later"]:
                firsts[packet["datagram"]] = packet
        elif isinstance(packet, str):
            continue
        elif name == PORTS.get(packet["protocol"]):
            packet["ports"] = layers.number(f"{name}.srcport"), layers.number(f"{name}.dstport")
            if name == "udp" and (tunnel or following not in TUNNELS):
                break
        elif name == "gtp" and 2152 in packet["ports"]:
            message = layers.number("gtp.message")
            if message in (1, 2, 26, 31, 254):
                return "gtpu_signalling"
            if message == 255:
                tunnel = {"teid": layers.number("gtp.teid"), "qfi": layers.number(QFI)}
                packet["wrapper"], packet = True, "not_ip"
        elif name in ("vxlan", "geneve", "erspan") or (name == "gre" and following in ("ip", "ipv6", "eth")):
            packet["wrapper"], packet = True, "not_ip"
        if name in PAYLOADS:
            break
    return packet


def expected_from(lines):
    """Packets and bytes by direction, the tunnels seen in each, and the frames left out by reason."""
    counts, tunnels, ignored, firsts = Counter(), defaultdict(set), Counter(), {}
    packets = [innermost(line, firsts) for line in lines]
    for packet in packets:
        if isinstance(packet, str):
            ignored[packet] += 1
            continue
        first = firsts.get(packet["datagram"], packet) if packet["later"] else packet
        if first.get("wrapper"):
            ignored["tunnel_fragment"] += 1
            continue
        way = (first["protocol"], *zip(packet["ends"], first["ports"], strict=True))
        counts[way, "packets"] += 1
        counts[way, "bytes"] += packet["bytes"]
        if "teid" in packet:
            tunnels[way] = [*tunnels.get(way, ()), (packet["teid"], packet["qfi"])]
    return counts, dict(tunnels), ignored


def measured_from(flows):
    counts, teids = Counter(), {}
    for flow in flows:
        source, target = (flow.src, flow.src_port), (flow.dst, flow.dst_port)
        for side, mark, ends in ("src", SRC_TUNNEL, (source, target)), ("dst", DST_TUNNEL, (target, source)):
            way = (flow.protocol, *ends)
            counts[way, "packets"] += getattr(flow, f"{side}_packets")
            counts[way, "bytes"] += getattr(flow, f"{side}_bytes")
            if flow.marks & mark:
                teids[way] = getattr(flow, f"{side}_teid"), flow.qfi
    return +counts, teids


@pytest.mark.parametrize("folder", ["benign", "mobile", "formats"])
def test_flows_agree_with_tshark(dissected, folder):
    files = {path: lines for path, lines in dissected.items() if path.parent.name == folder}
    assert files
    differences = []
    for path, lines in files.items():
        ours = meter(path)
        assert (ours.received, ours.errors) == (len(lines), []), path.name
        assert len(ours.warnings) == (path.name in CUT_SHORT), path.name
        if path.name == "open5gs_testregistration.pcapng":
            # One G-PDU claims 2,096 bytes in a datagram of 208. tshark opens it; we take it for plain UDP.
            (at,) = [
                at for at, line in enumerate(lines) if "\tcafe::2\tcafe::1\t" in line and ":gtp:" in line
            ]
            lines[at] = lines[at].replace(":gtp:", ":data:")
        counts, tunnels, ignored = expected_from(lines)
        our_counts, our_tunnels = measured_from(ours.flows)
        if counts != our_counts or ignored != Counter(ours.ignored):
            differences.append((path.name, counts - our_counts, our_counts - counts, ignored, ours.ignored))
        assert our_tunnels.keys() == tunnels.keys(), path.name
        for way, (teid, qfi) in our_tunnels.items():
            replies = tunnels.get((way[0], way[2], way[1]), [])
            qfis = {seen for _, seen in tunnels[way] + replies} - {None}
            if teid != tunnels[way][-1][0] or qfi not in (qfis or {None}):
                differences.append((path.name, way, teid, qfi, tunnels[way]))
    assert not differences, "\n".join(map(str, differences))


@pytest.mark.parametrize(("name", "link"), UNREADABLE_LINKS.items())
def test_other_link_types_are_refused_by_name(shared_data, name, link):
    ours = meter(*shared_data.glob(f"captures/*/{name}"))
    assert ours.ignored == {"link_type": ours.received}
    assert len(ours.errors) == 1
    assert f"link type {link} " in ours.errors[0]
