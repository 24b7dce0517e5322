import pytest

from tests.service.conftest import hosts as hosts
from tests.service.traffic import scan
from training.lab.daemon import Daemon
from training.lab.hosts import INTERFACE


@pytest.mark.parametrize("workers", ["2", "4"])
def test_a_scan_is_reported_through_a_reload_and_closed_at_the_stop(hosts, tmp_path, workers):
    client, server = hosts
    with Daemon(server, tmp_path, "--interface", INTERFACE, "--workers", workers) as daemon:
        scan(client, server.address)
        daemon.reload()
        daemon.until(lambda: daemon.events("alert"))
        assert daemon.stop() == 0
        alerts = [
            (each["ids"]["kind"], each["ids"]["state"], each["src_ip"]) for each in daemon.events("alert")
        ]
    assert alerts == [("port_scan", state, client.address) for state in ("open", "close")]
