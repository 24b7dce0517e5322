"""What a server's port says about its service, as bits in a table indexed by port."""

import numpy as np

KNOWN, LOGIN, WEB, LOOKUP, STREAM, REFLECTOR, TRACEROUTE = (1 << bit for bit in range(7))

_SERVICES = {
    KNOWN: [*range(1, 1024), 1883, 1935, 5222, 5223, 5228, 8883],
    # Shells, file transfer, mail, directories, databases and remote desktops: all ask for a password.
    LOGIN: [
        *(21, 22, 23, 110, 139, 143, 389, 445, 512, 513, 993, 995),
        *(1433, 2121, 2222, 2323, 3306, 3389, 5432, 5900),
    ],
    WEB: [80, 81, 443, 3000, 5000, 8000, 8008, 8080, 8081, 8443, 8888],
    # One client may ask these many short questions: DNS, NTP, NetBIOS, SNMP.
    LOOKUP: [53, 123, 137, 161, 5353, 5355],
    # One UDP flow may carry a great deal one way to or from these.
    STREAM: [
        *(443, 1194, 1701, 2152, 3478, 4500, 4789, 5004, 5201, 6081, 8801, 19302, 51820),  # QUIC, VPNs, media
        *(162, 514, 1813, 2055, 4739, 6343, 8125, 8805, 9995),  # logs, flow exports, accounting
    ],
    # Services that answer a forged request with more than they were sent.
    REFLECTOR: [
        *(7, 17, 19, 53, 69, 111, 123, 137, 161, 177, 389, 427, 500, 520, 623, 1194, 1434, 1900, 3283, 3389),
        *(3478, 3702, 4500, 5060, 5093, 5351, 5353, 5683, 10001, 10074, 11211, 27015, 32414, 37810, 47808),
    ],
}  # fmt: skip

SERVICE_BITS = np.zeros(1 << 16, np.uint8)
for _bit, _ports in _SERVICES.items():
    SERVICE_BITS[_ports] |= _bit | KNOWN
SERVICE_BITS[33434:33700] = TRACEROUTE  # Clients use these ports too, so they are not `KNOWN`.
