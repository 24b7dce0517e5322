"""The unit, by systemd's own tools and by running the daemon as the unit would."""

import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numba
import platformdirs
import pytest

from ids_plugin.detect.bundle import load_detector
from ids_plugin.service.daemon import UPKEEP_EVERY
from ids_plugin.service.warmup import warm_up
from ids_plugin.settings import Settings
from tests.service.traffic import scan
from training.lab.daemon import START_SECONDS, Daemon

ROOT = Path(__file__).parents[2]
UNIT = ROOT / "systemd/ids-plugin.service"
SANDBOX, NOBODY = "/run/sandbox", 65534

DIRECTIVES = defaultdict(list)
for key, value in re.findall(r"^(\w+)=(.*)$", UNIT.read_text(), re.MULTILINE):
    DIRECTIVES[key].append(value)

pytestmark = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True, timeout=60)


def system_calls(name):
    if not name.startswith("@"):
        return {name}
    lines = map(str.strip, analyze("syscall-filter", name).stdout.splitlines()[1:])
    return set().union(*(system_calls(line) for line in lines if line and not line.startswith("#")))


def test_systemd_has_nothing_to_say_about_the_unit(tmp_path):
    installed = tmp_path / UNIT.name
    installed.write_text(UNIT.read_text().replace("/opt/ids-plugin/bin", str(Path(sys.executable).parent)))
    result = analyze("verify", installed)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_the_exposure_is_two_or_less():
    result = analyze("security", "--offline=true", UNIT)
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", result.stdout)[1]) <= 2.0


def test_the_unit_suits_the_daemon():
    assert DIRECTIVES["Type"] == ["notify"]
    assert DIRECTIVES["AmbientCapabilities"] == DIRECTIVES["CapabilityBoundingSet"] == ["CAP_NET_RAW"]
    assert not DIRECTIVES["MemoryDenyWriteExecute"]
    assert int(*DIRECTIVES["TimeoutStartSec"]) >= START_SECONDS
    assert int(*DIRECTIVES["WatchdogSec"]) * 10**6 > 10 * UPKEEP_EVERY
    assert UNIT.with_suffix(".sysusers").read_text().split()[:2] == ["u", *DIRECTIVES["User"]]


def build_sandbox(host):
    """In the host's own mounts: a read-only system, and the unit's folders under SANDBOX."""
    host.run(f"mount -t tmpfs -o mode=755 none /run; mount -t tmpfs none /dev/shm; mkdir -m 755 {SANDBOX}")
    for kind, place in ("State", "lib"), ("Cache", "cache"), ("Logs", "log"):
        host.run(f"mkdir -p {SANDBOX}/var/{place}/{DIRECTIVES[f'{kind}Directory'][0]}")
    # All but one kernel are copied, which spares a long compile and still leaves something to write.
    warm = numba.config.CACHE_DIR or platformdirs.user_cache_dir("ids-plugin")
    host.run(f"""
        cp -r {warm}/. {SANDBOX}/var/cache/ids-plugin
        find {SANDBOX}/var/cache -name 'ring.*' -delete
        mkdir -m 1777 {SANDBOX}/tmp
        chown -R {NOBODY} {SANDBOX}/var/*/*""")
    # A Python under root's home is shown through an empty folder that is laid over that home.
    needed = {Path(sys.base_prefix).resolve(), Path(sys.prefix).resolve(), ROOT}
    hidden = defaultdict(list)
    for path in sorted(needed):
        if closed := [above for above in path.parents if not above.stat().st_mode & 1]:
            hidden[closed[-1]].append(path)
    for above, paths in hidden.items():
        host.run("mkdir -p /run/view; mount -t tmpfs -o mode=755 none /run/view")
        for path in paths:
            shown = "/run/view" / path.relative_to(above)
            host.run(f"mkdir -p {shown}; mount --bind {path} {shown}")
        host.run(f"mount --move /run/view {above}")
    host.run("mount -o remount,bind,ro /")


@pytest.mark.parametrize("meter", ["native", "nfstream"])
def test_it_runs_unprivileged_within_the_units_calls_and_families(hosts, tmp_path, meter):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    client, server = hosts
    warm_up(load_detector("probe"), Settings(meter=meter, subscribers={"n4_peers": ["10.4.0.1"]}))
    build_sandbox(server)
    server.path(f"{SANDBOX}/config.yaml").write_text(
        f"meter: {meter}\ncapture: {{interfaces: lab0, filter: ip}}\nsubscribers: {{n4_peers: 10.4.0.1}}\n"
        "sinks: [{type: stdout}, {type: file, path: var/log/ids-plugin/eve.json},\n"
        "  {type: syslog, address: 'tls://localhost'}, {type: syslog, address: 'unix:///run/log'}]"
    )
    environment = [each.replace("=", f"={SANDBOX}") for each in DIRECTIVES["Environment"][0].split()]
    capability = "-all,+net_raw"
    prefix = [
        *f"strace -D -f -qq -o {SANDBOX}/trace".split(),
        *f"setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups --no-new-privs".split(),
        *f"--inh-caps={capability} --ambient-caps={capability} --bounding-set={capability}".split(),
        *f"env -u NUMBA_CACHE_DIR HOME=/ TMPDIR={SANDBOX}/tmp".split(),
        *environment,
    ]
    with Daemon(server, tmp_path, "--config", f"{SANDBOX}/config.yaml", prefix=prefix) as daemon:
        status = Path(f"/proc/{daemon.process.pid}/status").read_text()
        assert f"Uid:\t{NOBODY}" in status
        assert "CapEff:\t0000000000002000" in status
        scan(client, server.address)
        daemon.until(lambda: daemon.metric("incidents_total"))
        daemon.reload()
        assert "Reloaded" in daemon.log()
        assert daemon.stop() == 0
    assert list(server.path(f"{SANDBOX}/var/cache/ids-plugin").rglob("ring.*.nbc"))
    assert server.path(f"{SANDBOX}/var/lib/ids-plugin/pseudonym.key").exists()
    assert "port_scan" in server.path(f"{SANDBOX}/var/log/ids-plugin/eve.json").read_text()

    trace = server.path(f"{SANDBOX}/trace").read_text()
    trace = trace[trace.index(f'execve("{sys.executable}"') :]
    allowed, denied = DIRECTIVES["SystemCallFilter"]
    permitted = system_calls(allowed) - system_calls(denied.removeprefix("~"))
    used = set(re.findall(r"^\d+ +(\w+)\(", trace, re.MULTILINE))
    assert {"mmap", "setsockopt"} <= used
    assert used - permitted == set()
    families = set(re.findall(r"socket(?:pair)?\((AF_\w+)", trace))
    assert {"AF_PACKET"} < families <= set(DIRECTIVES["RestrictAddressFamilies"][0].split())
