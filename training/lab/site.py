"""What the lab's clients and servers agree on: ports, pages and the one made-up account."""

from pathlib import Path

SCRATCH = Path("/run/lab")  # on each host's private memory disk

USER = "labuser"
PASSWORD = "made-up-for-the-lab"

PAGE_BYTES = {"tiny": 40, "small": 600, "page": 5_000, "image": 30_000, "large": 200_000, "video": 20_000_000}

PATIENT_HTTP = 8000  # nginx, waiting minutes for a slow client
APP = 8080  # a login form that takes its time to say no
STALLING_APP = 8081  # when overwhelmed, accepts connections and never answers
DEAF_APP = 8082  # when overwhelmed, no longer accepts
QUICK_FTP = 2121  # these two refuse a password without the usual delay
QUICK_TELNET = 2323
MEDIA = 5004  # takes datagrams and says nothing
# TCP and UDP. Each message starts with two 16-bit numbers: its own size and that of the reply it wants.
PEER_PORTS = range(7000, 47000, 1250)
PEER = PEER_PORTS[0]


def farm_address(index: int) -> str:
    """The server's further addresses, of which there are 1,000."""
    return f"198.19.{index // 250}.{index % 250 + 1}"
