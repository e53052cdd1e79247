"""Runs the tests of the Keras classes again on the other backends, and with every step traced."""

import sys

import pytest

from tests.helpers import ROOT, run

LOSSES = ["losses"]
THE_REST = ["ops", "layers", "metrics", "callbacks", "calibration", "comparison", "structural"]
THE_REST += ["label_errors"]


@pytest.mark.parametrize(
    ("backend", "folders"),
    [
        pytest.param("jax", LOSSES, id="jax-losses"),
        pytest.param("jax", THE_REST, id="jax-rest", marks=pytest.mark.slow),
        pytest.param("torch", LOSSES + THE_REST, id="torch", marks=pytest.mark.slow),
        pytest.param("tensorflow", LOSSES + THE_REST, id="traced", marks=pytest.mark.slow),
    ],
)
def test_on(backend, folders):
    paths = [f"tests/{folder}" for folder in folders]
    env = {"KERAS_BACKEND": backend, "TRACE_EVERY_TEST": "1"}
    result = run(sys.executable, "-m", "pytest", *paths, cwd=ROOT, env=env)
    assert " passed" in result.stdout
