import os
import subprocess
import sys


def test_no_export_or_log_makes_compiled_code_leave_its_buffers(pytestconfig):
    done = subprocess.run(
        [sys.executable, "-W", "error", "-m", "tests.exports.fuzz"],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr
    assert {"records", "malformed", "no_addresses", "options", "bad_lines"} <= set(done.stdout.split())
