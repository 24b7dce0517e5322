"""Two test hosts on one cable, with no route out and no link to the machine's own network. Needs root.

    with linked_hosts() as (client, server):
        capture = server.start(["tcpdump", "-i", INTERFACE, "-w", "scan.pcap"])
        client.run(["nmap", "-n", server.address])

A host is a set of unnamed network, mount and process namespaces, held open by a pipe from this process.
When the pipe closes, even because this process was killed, the kernel ends everything in them.
"""

import ctypes
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ids_plugin.errors import IdsError

INTERFACE = "lab0"
# From the range that RFC 2544 reserves for tests.
CLIENT = "198.18.0.1"
SERVER = "198.18.0.2"
FARM = "198.19.0.0/22"  # every address in it belongs to the server too

Command = str | Sequence[str | Path]  # a string is a bash script

_HOLDER = "unshare --net --mount --pid --fork --mount-proc env --ignore-signal=CHLD cat"
_libc = ctypes.CDLL(None, use_errno=True)


class Host:
    """Sees the machine's files, but has its own interfaces, mounts and processes."""

    def __init__(self, address: str, holder_pid: int, cleanup: ExitStack) -> None:
        self.address = address
        self.holder_pid = holder_pid
        self._cleanup = cleanup
        self._proc = Path(f"/proc/{holder_pid}")

    def start(self, command: Command, **popen_options: Any) -> subprocess.Popen[str]:
        """Start a program, with text pipes. It can be signalled as usual, and ends with the host."""
        argv = ["bash", "-ec", command] if isinstance(command, str) else command
        directory = Path(popen_options.pop("cwd", ".")).absolute()
        enter = ["nsenter", f"--mount={self._proc}/ns/mnt", "env", f"--chdir={directory}"]
        options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "start_new_session": True} | popen_options
        with self.network(), self._joined("pid_for_children"):
            process = subprocess.Popen([*enter, *argv], text=True, **options)
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process

    def run(self, command: Command, timeout: float = 60) -> str:
        """Run a program to its end and return its output."""
        process = self.start(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        output, errors = process.communicate(timeout=timeout)
        if process.returncode:
            raise IdsError(f"{command!r} failed on the test host {self.address}: {' '.join(errors.split())}")
        return output

    @contextmanager
    def network(self) -> Iterator[None]:
        """Sockets that this thread opens inside the block belong to the host, and keep it until closed."""
        with self._joined("net"):
            yield

    def path(self, inside: str | Path) -> Path:
        """Where this process finds a file that lies on one of the host's private mounts."""
        return self._proc / "root" / Path(inside).relative_to("/")

    @contextmanager
    def _joined(self, namespace: str) -> Iterator[None]:
        with (
            Path("/proc/thread-self/ns", namespace).open() as ours,
            (self._proc / "ns" / namespace).open() as theirs,
        ):
            _set_namespace(theirs.fileno())
            try:
                yield
            finally:
                _set_namespace(ours.fileno())


def _set_namespace(descriptor: int) -> None:
    if _libc.setns(descriptor, 0):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def isolated_host(address: str = "127.0.0.1") -> Iterator[Host]:
    """A host with nothing but its loopback interface."""
    pipe = subprocess.PIPE
    with (
        subprocess.Popen(
            _HOLDER.split(), stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, start_new_session=True
        ) as holder,
        ExitStack() as cleanup,
    ):
        assert holder.stdin and holder.stdout and holder.stderr
        # Nothing may enter before the echo: until then the holder is still in the machine's namespaces.
        with suppress(BrokenPipeError):
            holder.stdin.write(b"\n")
        if not holder.stdout.readline():
            cause = holder.stderr.read().decode().strip()
            raise IdsError(f"cannot make a test host ({cause}); run as root, with CAP_SYS_ADMIN")
        host = Host(address, holder.pid, cleanup)
        host.run("ip link set lo up")
        yield host


@contextmanager
def linked_hosts() -> Iterator[tuple[Host, Host]]:
    """A client and a server, joined by a silent veth pair on which packets have their wire sizes."""
    with isolated_host(CLIENT) as client, isolated_host(SERVER) as server:
        with client.network():  # not client.run: the server's process id means nothing in there
            pair = f"ip link add name {INTERFACE} type veth peer name {INTERFACE} netns {server.holder_pid}"
            subprocess.run(pair.split(), check=True)
        for host in client, server:
            host.run(f"""
                ethtool -K {INTERFACE} tx off tso off gso off gro off
                ip link set {INTERFACE} addrgenmode none
                ip address add {host.address}/30 dev {INTERFACE}
                ip link set {INTERFACE} up""")
        for host in client, server:  # The kernel may take a second to notice the carrier.
            host.run(f"until ip link show {INTERFACE} | grep -q 'state UP'; do sleep 0.02; done")
        server.run(f"ip address add {FARM} dev lo")
        client.run(f"ip route add {FARM} via {SERVER}")
        yield client, server
