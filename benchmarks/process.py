"""What a whole command costs: CPU time of all its processes, and its peak memory."""

import contextlib
import ctypes
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_ADOPT_ORPHANS = 36  # PR_SET_CHILD_SUBREAPER: time spent by a process that nobody waited for must count too


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost(command: str, capture: Path, rounds: int) -> Cost:
    """The cheapest of some runs of a shell command, which reads "$FILE" and may write into its folder."""
    with capture.open("rb") as file:  # into the page cache
        while file.read(1 << 20):
            pass
    return min(_once(command, capture) for _ in range(rounds))


def _once(command: str, capture: Path) -> Cost:
    ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, 1, 0, 0, 0)
    (scratch := capture.with_name("scratch")).mkdir(exist_ok=True)
    # A process begins with its parent's peak memory, so GNU time, which is small, does the measuring.
    subprocess.run(
        ["time", "--format=%U %S %M", "--output=cost", "bash", "-o", "pipefail", "-c", command],
        env=os.environ | _ONE_THREAD | {"FILE": str(capture)},
        cwd=scratch,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        check=True,
    )
    user, system, kibibytes = map(float, (scratch / "cost").read_text().split())
    with contextlib.suppress(ChildProcessError):
        while usage := os.wait3(0)[2]:
            user, system = user + usage.ru_utime, system + usage.ru_stime
    for leftover in scratch.iterdir():
        leftover.unlink()
    return Cost(user + system, kibibytes * 1024 / 1e6)
