import shutil
import subprocess

import pytest

from tests.sinks.rsyslog import Rsyslog, Tls


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    """NAME.pem and NAME.key for two authorities, and for a server and a client signed by `ca`."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    folder = tmp_path_factory.mktemp("pki")

    def issue(name, extra):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            f"-subj /CN={name} -keyout {name}.key -out {name}.pem {extra}"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)

    leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for authority in ("ca", "other-ca"):
        issue(authority, "-addext keyUsage=keyCertSign")
    issue("server", f"{leaf} -addext subjectAltName=IP:127.0.0.1,DNS:siem.test")
    issue("client", leaf)
    return folder


@pytest.fixture
def rsyslog(tmp_path_factory, pki):
    """Makes receivers that are not yet started, and ends them after the test."""
    made = []

    def make(transport, client_required=False):
        tls = Tls(pki / "ca.pem", pki / "server.pem", pki / "server.key", client_required)
        made.append(Rsyslog(tmp_path_factory.mktemp("rsyslog"), transport, tls=tls))
        return made[-1]

    yield make
    for receiver in made:
        receiver.kill()
