"""The Debian packages that scenarios need."""

import re
import shutil
from collections.abc import Iterable

from training.lab.scenario import Scenario

ALWAYS = "ip ethtool tcpdump mount nsenter"

# A program counts as needed when a scenario's declaration names it, in any case: `Ssh(...)` runs ssh.
PACKAGE_OF = {
    "ab": "apache2-utils",
    "dnsmasq": "dnsmasq-base",
    "ethtool": "ethtool",
    "hping3": "hping3",
    "ip": "iproute2",
    "iperf3": "iperf3",
    "mount": "mount",
    "nft": "nftables",
    "nginx": "nginx-light",
    "nmap": "nmap",
    "nsenter": "util-linux",
    "openssl": "openssl",
    "ping": "iputils-ping",
    "slowhttptest": "slowhttptest",
    "ssh": "openssh-client",
    "sshd": "openssh-server",
    "tcpdump": "tcpdump",
    "traceroute": "traceroute",
    "vsftpd": "vsftpd",
}


def missing_packages(scenarios: Iterable[Scenario]) -> list[str]:
    scripts = (f"{s.client} {s.setup} {s.server.script if s.server else ''}" for s in scenarios)
    programs = PACKAGE_OF.keys() & re.findall(r"[\w-]+", " ".join([ALWAYS, *scripts]).lower())
    return sorted(PACKAGE_OF[program] for program in programs if not shutil.which(program))
