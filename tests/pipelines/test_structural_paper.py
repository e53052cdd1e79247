"""The studies of the paper on structural smoothing."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import loras_keras as lk
from pipelines.structural_paper import images, report, speech, train
from pipelines.structural_paper.image_networks import NETWORKS
from tests.helpers import run
from tests.pipelines.stages import assert_in_readme, edit_params
from tests.pipelines.tiny_data import IMAGES, LABELS, cifar10, cifar100, pictures, svhn, write_clips

each_study = pytest.mark.parametrize("name", ["synthetic", "speech", "images"])


@pytest.mark.parametrize("write", [cifar10, cifar100, svhn, pictures])
def test_the_image_formats(write, tmp_path):
    (x, y), (test_x, test_y) = images.read_images(write(tmp_path))
    assert (len(y), len(test_y)) == (80, 20)
    pairs = zip(map(bytes, [*x, *test_x]), [*y, *test_y], strict=True)
    assert sorted(pairs) == sorted(zip(map(bytes, IMAGES), LABELS, strict=True))


def test_clips_in_any_layout_give_the_same_rows(tmp_path):
    def read(folder):
        settings = {"data": str(folder), "sample_rate": 8000, "rows": None, "scored_rows": None}
        return speech.read(settings)

    plain = read(write_clips(tmp_path / "a", "{label}_{take}.wav"))
    stereo = write_clips(
        tmp_path / "b", "{label}/{take}.WAV", convert=lambda w: np.c_[w, w].round(9) / 9
    )
    (stereo / "notes.txt").touch()
    for (x, y), (other_x, other_y) in zip(plain, read(stereo), strict=True):
        assert_array_equal(y, other_y)
        assert_allclose(x[:, 1], other_x[:, 1], atol=0.2)
    assert [x.shape for x, _ in plain] == [(6 * 23, 39), (2 * 23, 39), (2 * 23, 39)]
    (stereo / "low" / "0.WAV").write_text("text")
    with pytest.raises(lk.InputError, match=r"0\.WAV: not a WAV clip"):
        read(stereo)


@pytest.mark.parametrize("network", NETWORKS)
def test_an_image_network_gives_a_logit_for_each_class(network):
    rates = {"learning_rate": 0.1, "learning_rate_without_normalisation": 0.02}
    model = images.build(network, {"width": 0.05, "first_stride": 2, **rates}, 10, steps=10)
    assert model.output_shape == (None, 10)


@each_study
def test_the_committed_scores_are_finished_runs_and_give_the_committed_table(
    name, enter, monkeypatch
):
    enter("structural_paper")
    monkeypatch.setattr(report, "write_figure", lambda *_: None)
    path = Path("reports", "quick", name, "table.md")
    committed = path.read_text("utf-8")
    path.unlink()
    report.main(name)
    assert path.read_text("utf-8") == committed
    assert_in_readme(committed, "structural_paper")


def test_runs_are_not_added_to_a_study_whose_clusters_are_missing(enter, monkeypatch):
    enter("structural_paper")
    monkeypatch.setattr("pipelines.common.stores._is_of", lambda *_: True)
    edit_params({"synthetic.quick.betas": [0.3]})
    with pytest.raises(lk.InputError, match="can fit other clusters"):
        train.main("synthetic")


@pytest.mark.slow
@pytest.mark.usefixtures("tiny_data")
def test_dvc_runs_the_smoke_size_and_the_paper_size_is_a_valid_pipeline(clone, monkeypatch):
    monkeypatch.chdir(clone / "pipelines" / "structural_paper")
    edit_params({"size": "paper"})
    assert "structural_paper.train images" in run("dvc", "repro", "--dry", "train").stdout
    edit_params({"size": "smoke"})
    run("dvc", "repro")
    assert "googlenet gap" in Path("reports/smoke/images/table.md").read_text("utf-8")
    assert "Running stage" not in run("dvc", "repro").stdout
