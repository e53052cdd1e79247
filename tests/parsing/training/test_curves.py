import pytest

from loras_keras.errors import InputError
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training import curves
from tests.helpers import run


@pytest.mark.parametrize(
    "name", ["params.yaml", "metrics.json", "report.md", "my.dvc.yaml", "plots/images/cat.png"]
)
def test_a_folder_with_files_that_dvclive_deletes_is_refused(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=f"holds {name}"):
        curves.check(make_settings({"dvclive_dir": tmp_path}), tmp_path / "model")


@pytest.mark.parametrize("setting", ["dvclive_dir", "tensorboard_dir"])
def test_a_folder_that_cannot_be_made_is_refused(tmp_path, setting):
    (tmp_path / "file").touch()
    for folder, message in (tmp_path / "file" / "a", "cannot write"), ("s3://a", "is a URL"):
        with pytest.raises(InputError, match=message):
            curves.check(make_settings({setting: folder}), tmp_path / "model")


def test_curves_replace_their_own_and_leave_a_git_repository_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("git", "init", cwd=tmp_path)
    for loss in 2.0, 1.0:
        curves.check(make_settings({"dvclive_dir": "curves"}), tmp_path / "model")
        curves.Curves("curves", None).add({"step": 1, "loss": loss})
    assert run("git", "status", "--porcelain", cwd=tmp_path).stdout == "?? curves/\n"
    written = (tmp_path / "curves/plots/metrics/loss.tsv").read_text()
    assert written.split() == ["step", "loss", "1", "1.0"]
