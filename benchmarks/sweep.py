"""`sweep` on a table of 5G-NIDD's full size: its peak memory, and its CPU time over that of the fits.

    python benchmarks/sweep.py COMBINED.csv [SWEEP OPTION...]

A smaller file is grown to 1,215,890 rows, with noise on its numbers so that the copies differ.
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

_ROWS, _CHUNK = 1_215_890, 50_000


def grow(sample: pd.DataFrame, path: Path) -> None:
    random = np.random.default_rng(0)
    numbers = sample.select_dtypes("number").columns
    for start in range(0, _ROWS, _CHUNK):
        rows = sample.iloc[random.integers(len(sample), size=min(_CHUNK, _ROWS - start))].copy()
        rows[numbers] = (rows[numbers] * random.normal(1, 0.02, (len(rows), len(numbers)))).round(3)
        rows.to_csv(path, mode="a", header=not start, index=False)


def main(file: str, *options: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data = Path(file)
        if len(sample := pd.read_csv(file, nrows=_ROWS // 2)) < _ROWS // 2:
            grow(sample, data := Path(folder, "grown.csv"))
        command = ["sweep", "--schema", "5g-nidd", "--data", str(data), "--out", f"{folder}/model", "--json"]
        output = subprocess.check_output([sys.executable, "-m", "ids_plugin", *command, *options])
    usage, fitting = (
        resource.getrusage(resource.RUSAGE_CHILDREN),
        json.loads(output)["cpu_seconds"]["fitting"],
    )
    whole = usage.ru_utime + usage.ru_stime
    print(f"peak memory {usage.ru_maxrss * 1024 / 1e9:.2f} GB")
    print(f"CPU {whole:.0f} s, of which fitting {fitting:.0f} s: {whole / fitting:.2f}x")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
