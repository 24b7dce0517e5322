import subprocess
import sys


def test_a_short_run_of_every_fuzzer_finds_nothing(pytestconfig):
    command = [sys.executable, "-m", "tests.robustness.fuzz", "--share", "0.01"]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(" inputs ") == 11
