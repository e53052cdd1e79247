"""Runs the tests of the Keras classes again on the other backends, and with every step traced."""

import sys

import pytest

from tests.helpers import ROOT, run

QUICK = [f"losses/test_{name}.py" for name in ("binary", "get", "methods", "robust")]
ALL = ["losses", "ops", "layers", "metrics", "callbacks", "calibration", "comparison"]
ALL += ["structural", "label_errors"]


@pytest.mark.parametrize(
    ("backend", "parts"),
    [
        pytest.param("jax", QUICK, id="jax-quick"),
        pytest.param("jax", ALL, id="jax", marks=pytest.mark.slow),
        pytest.param("torch", ALL, id="torch", marks=pytest.mark.slow),
        pytest.param("tensorflow", ALL, id="traced", marks=pytest.mark.slow),
    ],
)
def test_on(backend, parts):
    paths = [f"tests/{part}" for part in parts]
    env = {"KERAS_BACKEND": backend, "TRACE_EVERY_TEST": "1"}
    result = run(sys.executable, "-m", "pytest", *paths, cwd=ROOT, env=env)
    assert " passed" in result.stdout
