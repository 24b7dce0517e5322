import os
import subprocess
import sys
from pathlib import Path


def test_no_input_makes_compiled_code_leave_its_buffers(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "tests.decode.fuzz", tmp_path],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr
    assert {"in_flows", "not_ip", "link_type", "truncated", "malformed"} <= set(done.stdout.split())
