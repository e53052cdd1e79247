"""Installs the package as a user would, outside the checkout and without our constraints."""

import re
import shutil
import sys

import pytest

from tests.helpers import LIBRARY_TESTS, ROOT, run, run_tests

pytestmark = pytest.mark.ci


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """That of a new environment, after the README's `pip install .`, which builds a wheel."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    install(folder / "bin/python", ROOT)
    yield folder / "bin/python"
    shutil.rmtree(folder)


def install(python, *packages):
    """uv takes seconds where pip takes minutes. The test of the Dockerfile uses pip itself."""
    run(
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--python",
        python,
        "--refresh-package",
        "loras-keras",
        *packages,
    )


def test_the_first_example_of_the_readme(python, tmp_path):
    example = re.search(r"(?ms)^```python\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"))[1]
    code = f"{example}\nassert 'site-packages' in lk.__file__"
    printed = run(python, "-c", code, cwd=tmp_path).stdout
    hard, smoothed = map(float, re.findall(r"accuracy ([\d.]+)%", printed))
    assert hard + 5 < smoothed > 90
    refusal = run(python.with_name("loras"), "train", "demo", cwd=tmp_path, check=False)
    assert "[parser] extra" in refusal.stderr


@pytest.mark.parametrize("sample", ["1", pytest.param("", marks=pytest.mark.slow)])
def test_the_library_on_keras_3_16(python, sample):
    """The other tests have 3.15, because keras-nlp needs it. CI runs a third of a test's cases."""
    install(python, "keras==3.16.*", "pytest", "filelock", "hypothesis", "pandas")
    # The long tests of our own arithmetic and of TensorFlow's compiler do not depend on Keras.
    folders = [folder for folder in LIBRARY_TESTS if folder != "ops"]
    run_tests(
        folders,
        "-k",
        "not (many_logits or rare_phonemes or xla)",
        python=python,
        env={"EVERY_THIRD_CASE": sample},
    )


def test_a_git_url_with_the_server_trains_and_parses(python, tmp_path):
    """This installs the last commit, and not the working tree."""
    install(python, f"loras-keras[serve] @ git+file://localhost{ROOT}")
    loras = python.with_name("loras")
    run(loras, "train", "demo", "--backbone", "tiny", "--epochs", "1", cwd=tmp_path)
    assert run(loras, "parse", "model", "water it", cwd=tmp_path).stdout.startswith("[IN:")
    run(python, "-c", "import prometheus_client, starlette, uvicorn")
