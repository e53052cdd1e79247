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

import _loras_launcher  # noqa: F401 (keeps TensorFlow out of this process)
from loras_keras.parsing.data.datasets.named import fetch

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=10)
    copies = parser.parse_args().copies
    print("| Rows | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|")
    costs = []
    for count in (1, copies):
        rows, cost = measure(count)
        costs.append(cost)
        print("| {} | {:.1f} | {:.1f} | {:,.0f} |".format(rows, *cost), flush=True)
    ratios = (f"{more / one:.1f}×" for one, more in zip(*costs, strict=True))
    print("| Ratio |", " | ".join(ratios), "|")


if __name__ == "__main__":
    main()
