import numpy as np
import pytest

from ids_plugin.synthetic.demo import write_demo
from tests.packets import pcap, tcp, timed
from tests.parallel.inputs import START
from tests.subscribers.messages import Session


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    write_demo(path := tmp_path_factory.mktemp("demo") / "demo.pcap")
    return path


@pytest.fixture(scope="session")
def n4_and_scan(tmp_path_factory):
    """A subscriber's session and its scan, at the same time as the demo."""
    session = Session(ue="10.46.0.2", teid=0x77000)
    scan = [session.uplink(tcp(session.ue, dport=int(port))) for port in np.arange(1, 301)]
    path = tmp_path_factory.mktemp("n4") / "n4.pcap"
    path.write_bytes(pcap(timed(session.set_up() + scan, start=START + 3)))
    return path
