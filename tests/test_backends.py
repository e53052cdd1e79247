"""Runs the tests of the Keras classes again on the other backends, and with every step traced."""

import pytest

from tests.helpers import LIBRARY_TESTS, run_tests


def test_a_new_alpha_on_jax():
    run_tests(["losses/test_alpha.py"], env={"KERAS_BACKEND": "jax"})


@pytest.mark.ci
@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_the_losses_on(backend):
    run_tests(["losses", "ops"], env={"KERAS_BACKEND": backend})


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["jax", "torch", "tensorflow"])
def test_the_whole_library_with_its_slow_tests_on(backend):
    run_tests(LIBRARY_TESTS, "-m", "", env={"KERAS_BACKEND": backend, "TRACE_EVERY_TEST": "1"})
