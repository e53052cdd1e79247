"""Installs the package as a user would, outside the checkout and without our constraints."""

import shutil
import sys

import pytest

from tests.helpers import ROOT, run

pytestmark = pytest.mark.slow

ONE_LINE = """
import keras, numpy as np, loras_keras as lk
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "softmax")])
model.compile("adam", loss := lk.losses.LoRAS(3))
model.fit(np.eye(4), np.array([0, 1, 2, 0]), epochs=3, verbose=0)
assert np.ptp(loss.label_embeddings.numpy()) > 0 and "site-packages" in lk.__file__
"""


def test_a_wheel_and_a_git_url(tmp_path):
    """The git URL installs the last commit, not the working tree."""
    run(sys.executable, "-m", "venv", tmp_path / "env")
    python, loras = tmp_path / "env/bin/python", tmp_path / "env/bin/loras"
    pip = python, "-m", "pip"
    run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")

    run(*pip, "install", "--no-compile", wheel)
    run(python, "-c", ONE_LINE, cwd=tmp_path)
    assert "[parser] extra" in run(loras, "train", "demo", cwd=tmp_path, check=False).stderr

    for source in (wheel.as_uri(), f"git+file://localhost{ROOT}"):
        run(*pip, "uninstall", "--yes", "loras-keras")
        run(*pip, "install", "--no-compile", f"loras-keras[parser] @ {source}")
        options = "--backbone", "tiny", "--epochs", "1", "--overwrite"
        run(loras, "train", "demo", *options, cwd=tmp_path)
        assert run(loras, "parse", "model", "water it", cwd=tmp_path).stdout.startswith("[IN:")
    shutil.rmtree(tmp_path / "env")
