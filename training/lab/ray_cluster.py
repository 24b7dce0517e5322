"""A Ray cluster of two nodes, each on a test host with no route out. Needs root."""

import contextlib
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from training.lab.hosts import Host, linked_hosts

PORT = 6379
_START_SECONDS = 240

# To learn its own address, Ray looks up the route to a public DNS server, even when it has been told the
# address. Its single-machine mode does not, so only `ray start` leaves that mode, with the answer given.
_RAY_START = """
import sys
from ray._private import ray_constants, services
from ray.scripts.scripts import main

address = sys.argv.pop(1)
ray_constants.ENABLE_RAY_CLUSTER = True
services.node_ip_address_from_perspective = lambda *_: address
main()
"""


class Cluster:
    def __init__(self, nodes: tuple[Host, Host], home: Path) -> None:
        self.nodes, self.home, self.address = nodes, home, f"{nodes[0].address}:{PORT}"
        self._environment = os.environ | {
            "HOME": str(home),
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_TMPDIR": str(home),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_memory_monitor_refresh_ms": "0",
        }

    def start(self, node: Host, *arguments: str | Path, **options: Any) -> subprocess.Popen[str]:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return node.start([sys.executable, *arguments], env=self._environment, **pipes | options)

    def command(self, *arguments: str | Path, **options: Any) -> subprocess.Popen[str]:
        """A command of ids-plugin, run on the head with `--ray`."""
        return self.start(self.nodes[0], "-m", "ids_plugin", *arguments, "--ray", self.address, **options)

    def kill_worker(self, node: Host, task: str) -> bool:
        """Kill a worker that is in the middle of this task, if the node has one."""
        for process in node.path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                # A descriptor stands for this very process, whatever its number outside the node.
                stack.callback(os.close, handle := os.open(process, os.O_RDONLY))
                if (process / "cmdline").read_text().startswith(f"ray::{task}"):
                    signal.pidfd_send_signal(handle, signal.SIGKILL)
                    return True
        return False


@contextlib.contextmanager
def two_nodes(cores: tuple[int, int] = (1, 1)) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory(prefix="ray") as folder, linked_hosts() as nodes:
        cluster = Cluster(nodes, home := Path(folder))
        # Without this file Ray asks the clouds' metadata services where it is, even with reporting off.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        head = ["--head", f"--port={PORT}", "--include-dashboard=false", "--disable-usage-stats"]
        for node, count, role in zip(nodes, cores, (head, [f"--address={cluster.address}"]), strict=True):
            (hosts := home / node.address).write_text(
                f"127.0.0.1 localhost\n{node.address} {socket.gethostname()}\n"
            )
            node.run(["mount", "--bind", hosts, "/etc/hosts"])
            options = [f"--node-ip-address={node.address}", f"--num-cpus={count}", "--num-gpus=0"]
            options += [f"--object-store-memory={1 << 29}", f"--plasma-directory={home}"]
            with (log := home / "start.log").open("w") as output:
                started = cluster.start(
                    node,
                    "-c",
                    _RAY_START,
                    node.address,
                    "start",
                    *role,
                    *options,
                    stdout=output,
                    stderr=output,
                )
                if started.wait(_START_SECONDS):
                    raise RuntimeError(f"Ray did not start: {log.read_text()}")
        yield cluster
