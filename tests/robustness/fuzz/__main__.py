"""Every fuzzer, with Numba's bounds checks on: `python -m tests.robustness.fuzz [--share 0.01] [NAME...]`.

A fuzzer yields how many inputs it has just tried. Any exception, warning, crash or hang ends the run.
"""

import argparse
import faulthandler
import os
import pkgutil
import tempfile
import time
import warnings
from pathlib import Path

FUZZERS = {
    "packets": ("traffic:packets", 8_000_000),
    "pfcp": ("traffic:pfcp", 3_000_000),
    "captures": ("files:captures", 50_000),
    "exports": ("records:exports", 100_000),
    "logs": ("records:logs", 20_000),
    "export-files": ("files:export_files", 10_000),
    "trees": ("stored:trees", 20_000),
    "bundles": ("stored:bundles", 3000),
    "specialists": ("stored:specialists", 1000),
    "graphs": ("stored:graphs", 20_000),
    "state": ("stored:state", 3000),
}
HUNG_AFTER = 600  # seconds, which leaves room to compile on a busy machine


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(FUZZERS), help=", ".join(FUZZERS))
    parser.add_argument("--share", type=float, default=1, help="of the usual number of inputs")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ["NUMBA_BOUNDSCHECK"] = "1"  # Numba reads it when it is imported.
    from tests.decode.fuzz import RANDOM, check_that_bounds_are_checked

    faulthandler.enable()
    check_that_bounds_are_checked()
    for name in options.names:
        fuzzer, wanted = pkgutil.resolve_name(f"{__package__}.{FUZZERS[name][0]}"), FUZZERS[name][1]
        RANDOM.seed(options.seed)
        tried, began = 0, time.process_time()
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="error"):
            steps = fuzzer(Path(folder))
            while tried < wanted * options.share:
                faulthandler.dump_traceback_later(HUNG_AFTER, exit=True)
                tried += next(steps)
            steps.close()
        print(f"{name}: {tried:,} inputs in {time.process_time() - began:.0f} s of CPU", flush=True)


main()
