"""Measures `loras check` on all of TOPv2, and on ten copies of it. The memory needs Linux.

Every row of the copies is a duplicate, which is the most work for the check.
Usage: reading.py [--copies N]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from loras_keras.parsing.data.datasets.named import fetch
from loras_keras.utils.tables import markdown_table

_LORAS = [sys.executable, "-c", "import _loras_launcher; _loras_launcher.main()"]


def measure(copies: int) -> tuple[str, tuple[float, float, float]]:
    """Returns the number of rows, then seconds, CPU seconds and peak megabytes, with start-up."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as report:
        for path in fetch("topv2"):
            for copy in range(copies):
                shutil.copyfile(path, Path(folder, f"{copy}_{path.name}"))
        began = time.perf_counter()
        process = subprocess.Popen([*_LORAS, "check", folder], stdout=report)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            sys.exit("loras check failed")
        report.seek(0)
        rows = report.readline().split()[-1]
    return rows, (seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def main(*argv: str) -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--copies", type=int, default=10)
    counts, costs = zip(*map(measure, (1, options.parse_args(argv).copies)), strict=True)
    rows = [
        [count, f"{seconds:.1f}", f"{cpu_seconds:.1f}", f"{megabytes:,.0f}"]
        for count, (seconds, cpu_seconds, megabytes) in zip(counts, costs, strict=True)
    ]
    rows.append(["Ratio", *(f"{large / small:.1f}×" for small, large in zip(*costs, strict=True))])
    print(markdown_table(["Rows", "Seconds", "CPU seconds", "Peak MB"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
