"""A real rsyslogd that belongs to one test. It listens only where it is told, never on /dev/log."""

import shutil
import socket
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import pytest

FIELDS = "%pri%\\t%timereported:::date-rfc3339%\\t%hostname%\\t%programname%\\t%structured-data%\\t%msg%\\n"


class Record(NamedTuple):
    """A message as rsyslog parsed it."""

    priority: str
    time: str
    host: str
    program: str
    structured_data: str
    text: str


class Tls(NamedTuple):
    ca: Path
    certificate: Path
    key: Path
    client_required: bool = False


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Rsyslog:
    """`with Rsyslog(folder, "tcp") as receiver:` runs one at `receiver.address`. It can be stopped and
    started again. A `prefix` such as ("ip", "netns", "exec", NAME) must exec the command it is given.
    """

    def __init__(self, folder, transport, *, tls=None, prefix=(), host="127.0.0.1"):
        self._program = shutil.which("rsyslogd") or shutil.which("/usr/sbin/rsyslogd")
        if not self._program:
            pytest.skip("rsyslogd is not installed")
        folder.mkdir(parents=True, exist_ok=True)
        self._transport, self._prefix = transport, prefix
        self._socket, self._output = folder / "log", folder / "received"
        self.port = free_port(socket.SOCK_DGRAM if transport == "udp" else socket.SOCK_STREAM)
        self.address = (
            f"unix://{self._socket}" if transport == "unix" else f"{transport}://{host}:{self.port}"
        )
        self.process = None
        self._output.touch()
        self.configuration = folder / "rsyslog.conf"
        self.configuration.write_text(
            f'global(workDirectory="{folder}")\n{self._input(host, tls)}\n'
            f'template(name="fields" type="string" string="{FIELDS}")\n'
            f'ruleset(name="test") {{ action(type="omfile" file="{self._output}" template="fields") }}\n'
            f'action(type="omfile" file="{folder}/own.log")\n'
        )

    def _input(self, host, tls):
        listen = f'address="{host}" port="{self.port}" ruleset="test"'
        if self._transport == "unix":
            return (
                'module(load="imuxsock" SysSock.Use="off")\n'
                f'input(type="imuxsock" socket="{self._socket}" ruleset="test")\n'
                f'input(type="imuxsock" socket="{self._socket}5424" ruleset="test" useSpecialParser="off")'
            )
        if self._transport != "tls":
            return f'module(load="im{self._transport}")\ninput(type="im{self._transport}" {listen})'
        mode = "x509/certvalid" if tls.client_required else "anon"
        return (
            f'global(defaultNetstreamDriverCAFile="{tls.ca}" defaultNetstreamDriverKeyFile="{tls.key}"\n'
            f'  defaultNetstreamDriverCertFile="{tls.certificate}")\n'
            f'module(load="imtcp" streamDriver.name="gtls" streamDriver.mode="1"\n'
            f'  streamDriver.authMode="{mode}")\ninput(type="imtcp" {listen})'
        )

    def start(self):
        command = [self._program, "-n", "-iNONE", "-f", self.configuration]
        self.process = subprocess.Popen([*self._prefix, *command], stdin=subprocess.DEVNULL)
        eventually(self._listening)

    def _listening(self):
        assert self.process.poll() is None, "rsyslogd ended; see its stderr"
        # /proc/PID/net shows the process's own network namespace.
        table = "tcp" if self._transport == "tls" else self._transport
        rows = [row.split() for row in Path(f"/proc/{self.process.pid}/net/{table}").read_text().splitlines()]
        if table == "unix":
            return any(row[-1] == f"{self._socket}5424" for row in rows)
        return any(row[1].endswith(f":{self.port:04X}") and row[2] == "00000000:0000" for row in rows)

    def stop(self):
        self.process.terminate()
        self.process.wait(30)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def records(self):
        lines = self._output.read_bytes().split(b"\n")[:-1]
        return [Record(*line.decode().split("\t", 5)) for line in lines]

    def wait_for(self, count):
        eventually(lambda: self._output.read_bytes().count(b"\n") >= count)
        return self.records()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
