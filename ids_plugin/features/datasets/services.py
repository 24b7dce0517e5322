"""The services that UNSW-NB15 and NSL-KDD name, by the target's port."""

import numpy as np

from ids_plugin.compiled import Array, Record, inline
from ids_plugin.flow.record import HAS_ICMP, ICMP, TCP, UDP

_UNSW_TCP = {
    "ftp-data": [20], "ftp": [21], "ssh": [22], "smtp": [25, 587], "dns": [53], "http": [80, 8080],
    "pop3": [110], "ssl": [443, 465, 993, 995], "irc": [6667],
}  # fmt: skip
_UNSW_UDP = {"dns": [53, 5353], "dhcp": [67, 68], "snmp": [161, 162], "radius": [1812, 1813]}
UNSW_SERVICES = tuple(dict.fromkeys(["-", *_UNSW_TCP, *_UNSW_UDP]))

_KDD_TCP = {
    "rje": [5], "echo": [7], "discard": [9], "systat": [11], "daytime": [13], "netstat": [15],
    "ftp_data": [20], "ftp": [21], "ssh": [22], "telnet": [23], "smtp": [25], "time": [37], "name": [42],
    "whois": [43], "domain": [53], "mtp": [57], "gopher": [70], "remote_job": [71], "finger": [79],
    "http": [80], "ctf": [84], "link": [87], "supdup": [95], "hostnames": [101], "iso_tsap": [102],
    "csnet_ns": [105], "pop_2": [109], "pop_3": [110], "sunrpc": [111], "auth": [113], "uucp_path": [117],
    "nntp": [119], "netbios_ns": [137], "netbios_dgm": [138], "netbios_ssn": [139], "imap4": [143],
    "sql_net": [150], "vmnet": [175], "bgp": [179], "Z39_50": [210], "ldap": [389], "nnsp": [433],
    "http_443": [443], "exec": [512], "login": [513], "shell": [514], "printer": [515], "efs": [520],
    "courier": [530], "uucp": [540], "klogin": [543], "kshell": [544], "http_2784": [2784], "aol": [5190],
    "X11": list(range(6000, 6064)), "IRC": [194, 6667], "http_8001": [8001],
}  # fmt: skip
_KDD_UDP = {"domain_u": [53], "tftp_u": [69], "ntp_u": [123]}
_KDD_ICMP = ("eco_i", "ecr_i", "urp_i", "urh_i", "red_i", "tim_i", "oth_i")
KDD_SERVICES = (*_KDD_ICMP, "other", "private", *_KDD_TCP, *_KDD_UDP)
_ECO, _ECR, _URP, _URH, _RED, _TIM, _OTHER_ICMP, _OTHER, _PRIVATE = range(9)

_FTP_DATA = 20
_FIRST_REGISTERED_PORT, _FIRST_PRIVATE_PORT = 1024, 49152


def _by_port(services: tuple[str, ...], unnamed: Array, *named: dict[str, list[int]]) -> Array:
    """Places in `services`: a row for TCP and one for UDP."""
    table = np.tile(unnamed.astype(np.uint8), (2, 1))
    for row, ports_of in zip(table, named, strict=True):
        for service, ports in ports_of.items():
            row[ports] = services.index(service)
    return table


_PORTS = np.arange(1 << 16)
_REGISTERED = (_PORTS >= _FIRST_REGISTERED_PORT) & (_PORTS < _FIRST_PRIVATE_PORT)
_UNSW = _by_port(UNSW_SERVICES, np.zeros_like(_PORTS), _UNSW_TCP, _UNSW_UDP)
_KDD = _by_port(KDD_SERVICES, np.where(_REGISTERED, _OTHER, _PRIVATE), _KDD_TCP, _KDD_UDP)


@inline
def _service_port(flow: Record) -> int:
    """An FTP server opens its data connections itself."""
    return int(flow.src_port if flow.protocol == TCP and flow.src_port == _FTP_DATA else flow.dst_port)


@inline
def service_key(flow: Record) -> np.uint64:
    """What connections to the same service have in common."""
    number = np.int64(flow.icmp_type) if flow.marks & HAS_ICMP else _service_port(flow)
    return np.uint64(np.int64(flow.protocol) << 16 | number)


@inline
def unsw_service(flow: Record) -> int:
    if flow.protocol not in (TCP, UDP):
        return 0
    return int(_UNSW[int(flow.protocol == UDP), _service_port(flow)])


@inline
def kdd_service(flow: Record) -> int:
    if flow.protocol in (TCP, UDP):
        return int(_KDD[int(flow.protocol == UDP), _service_port(flow)])
    if not flow.marks & HAS_ICMP:
        return _OTHER
    kind, code = flow.icmp_type, flow.icmp_code
    if flow.protocol != ICMP:
        return _ECO if kind == 128 else _ECR if kind == 129 else _URP if kind == 1 else _OTHER_ICMP
    if kind == 3:
        return _URP if code == 3 else _URH
    return (
        _ECO
        if kind == 8
        else _ECR
        if kind == 0
        else _RED
        if kind == 5
        else _TIM
        if kind == 11
        else _OTHER_ICMP
    )
