"""Draws the manual's pictures again: `make pictures`. It needs chromium for the screenshot."""

import contextlib
import runpy
import subprocess
import tempfile
from pathlib import Path

from PIL import Image

import loras_keras as lk

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = "calibrate", "learned_noise", "cluster_strengths"


def screenshot_report() -> None:
    """Shows the page that `loras train demo --backbone tiny` and `loras report model` write."""
    lk.report([lk.train("demo", "model", backbone="tiny")], "report")
    flags = "--headless --no-sandbox --disable-background-networking --hide-scrollbars"
    picture = "--screenshot=report.png", "--window-size=1100,1250"
    page = Path("report/index.html").resolve().as_uri()
    subprocess.run(["chromium", *flags.split(), *picture, page], check=True, capture_output=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for example in EXAMPLES:
            runpy.run_path(str(ROOT / "examples" / f"{example}.py"))["main"]()
        screenshot_report()
        for picture in Path().glob("*.png"):
            few_colours = Image.open(picture).convert("RGB").quantize(128)
            few_colours.save(ROOT / "docs/images" / picture.name, optimize=True)


if __name__ == "__main__":
    main()
