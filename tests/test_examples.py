"""Each script in examples/ runs, and shows what it claims to show."""

import re
import runpy
from pathlib import Path

import pytest
import tensorflow as tf
from matplotlib import pyplot

from tests.helpers import ROOT


@pytest.fixture
def output_of(tmp_path, monkeypatch, capsys):
    def run_example(name, **arguments):
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["main"](**arguments)
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    yield run_example
    pyplot.close("all")


def numbers(pattern, text):
    return [float(number) for number in re.findall(pattern, text)]


def served(folder, x):
    model = tf.saved_model.load(folder)
    return model.serve(x)


def test_calibrate(output_of):
    before, after = numbers(r"ECE ([\d.]+)%", output_of("calibrate"))
    assert after < before / 3
    assert Path("reliability.png").exists()


def test_learned_noise(output_of):
    foreseen, by_chance = numbers(r"(\d+)%", output_of("learned_noise"))
    assert foreseen > by_chance
    assert Path("noise.png").exists()


def test_cluster_strengths(output_of):
    smoothed_more, smoothed_less = numbers(r"([\d.]+)% on the", output_of("cluster_strengths"))
    assert smoothed_more > 2 * smoothed_less
    assert Path("clusters.png").exists()


def test_compare_smoothing(output_of):
    """This is too short to show the gain, which the README's test does for the same model."""
    output = output_of("compare_smoothing", seeds=1, epochs=2, alphas=(0.1,))
    assert "uniform_annealed" in output
    assert "997 test rows" in output


@pytest.mark.slow
def test_unbalanced_table(output_of, data_dir):
    output = output_of("unbalanced_table", table=data_dir / "phoneme_elena/phoneme.csv")
    before, after = numbers(r"ECE ([\d.]+)%", output)
    assert after < before / 2
    assert "oral" in Path("phoneme.html").read_text("utf-8")
    assert served("phoneme_model", tf.zeros((2, 5))).shape == (2, 1)


@pytest.mark.slow
def test_multi_label_text(output_of, data_dir):
    output = output_of("multi_label_text", folder=data_dir / "nlupp_banking")
    before, after = numbers(r"ECE ([\d.]+)%", output)
    assert after < before / 2
    assert min(numbers(r"F1 ([\d.]+)%", output)) > 80
    assert "direct_debit" in Path("intents.html").read_text("utf-8")
    assert served("intents_model", tf.constant(["I need a new pin"])).shape == (1, 48)


@pytest.mark.slow
def test_image_sets(output_of):
    accuracy, covered = numbers(r"([\d.]+)%", output_of("image_sets"))
    assert accuracy > 95
    assert covered > 96
    assert Path("digits.html").exists()
    assert served("digits_model", tf.zeros((2, 8, 8, 1))).shape == (2, 10)


@pytest.mark.parametrize("script", sorted(path.stem for path in ROOT.glob("examples/*.py")))
def test_every_example_is_tested_and_described(script):
    assert f"test_{script}" in globals()
    assert f"python examples/{script}.py" in (ROOT / "examples/README.md").read_text("utf-8")
