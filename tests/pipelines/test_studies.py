"""The studies run, and the docs hold the tables that their committed scores give."""

import importlib
import io
import runpy
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.io import savemat, wavfile

from tests.helpers import ROOT, run

IMAGES = np.random.default_rng(0).integers(256, size=(100, 32, 32, 3), dtype="uint8")
LABELS = np.arange(100) % 10


@pytest.fixture
def study(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "pipelines" / "structural")
    return importlib.import_module


def write_tar(path, files):
    with tarfile.open(path, "w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def records(rows, *labels):
    planes = [IMAGES[rows, :, :, colour].reshape(-1, 1024) for colour in range(3)]
    return np.column_stack([*(one[rows] for one in labels), *planes]).astype("uint8").tobytes()


def cifar10(folder):
    parts = {"data_batch_2": slice(40, 80), "data_batch_1": slice(40), "test_batch": slice(80, 100)}
    files = {f"cifar-10-batches-bin/{k}.bin": records(rows, LABELS) for k, rows in parts.items()}
    return write_tar(folder / "cifar.tar.gz", files)


def cifar100(folder):
    parts = {"train": slice(80), "test": slice(80, 100)}
    files = {f"c/{name}.bin": records(rows, LABELS // 5, LABELS) for name, rows in parts.items()}
    return write_tar(folder / "cifar.tar.gz", files)


def svhn(folder):
    for name, rows in {"train": slice(80), "test": slice(80, 100)}.items():
        labels = np.where(LABELS == 0, 10, LABELS)[rows, None]
        savemat(folder / f"{name}_32x32.mat", {"X": np.moveaxis(IMAGES[rows], 0, 3), "y": labels})
    return folder


def pictures(folder):
    files = {}
    for i, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        Image.fromarray(image).save(data := io.BytesIO(), "png")
        files[f"{'train' if i < 80 else 'test'}/class{label}/{i}.png"] = data.getvalue()
    return write_tar(folder / "pictures.tar.gz", files)


@pytest.mark.parametrize("write", [cifar10, cifar100, svhn, pictures])
def test_the_image_formats(write, study, tmp_path):
    (x, y), (test_x, test_y) = study("images").read_images(write(tmp_path))
    assert (len(y), len(test_y)) == (80, 20)
    found = zip(map(bytes, [*x, *test_x]), [*y, *test_y], strict=True)
    assert sorted(found) == sorted(zip(map(bytes, IMAGES), LABELS, strict=True))


def write_clips(folder, pattern, rate=8000, convert=lambda wave: (wave * 2**14).astype("int16")):
    times = np.arange(rate // 4) / rate
    for label, hertz in {"low": 300, "high": 900}.items():
        for take in range(5):
            path = folder / pattern.format(label=label, take=take)
            path.parent.mkdir(parents=True, exist_ok=True)
            wave = np.sin(2 * np.pi * (hertz + 40 * take + 400 * times) * times)
            wavfile.write(path, rate, convert(wave))
    return folder


def test_clips_in_any_layout_give_the_same_rows(study, tmp_path):
    def read(folder):
        settings = {"data": str(folder), "sample_rate": 8000, "rows": None, "scored_rows": None}
        return study("speech").read(settings)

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
    with pytest.raises(SystemExit, match=r"0\.WAV: not a WAV clip"):
        read(stereo)


@pytest.mark.slow
def test_the_structural_studies_run_at_smoke_size(clone):
    folder = clone / "pipelines" / "structural"
    text = (folder / "params.yaml").read_text()
    (folder / "params.yaml").write_text(text.replace("size: quick", "size: paper"))
    assert "train.py images" in run("dvc", "repro", "--dry", "train", cwd=folder).stdout
    text = text.replace(
        "fsdd/recordings.tar.gz", str(write_clips(clone / "c", "{label}_{take}.wav"))
    )
    text = text.replace("cifar10_jpeg/cifar10_jpeg.tar.gz", str(cifar10(clone)))
    text = text.replace("rows: 200, scored", "rows: 100, scored")
    (folder / "params.yaml").write_text(text.replace("size: quick", "size: smoke"))
    run("dvc", "repro", cwd=folder)
    reports = folder / "reports" / "smoke"
    assert "| reversed | 0.1 | 4 |" in (reports / "synthetic" / "table.md").read_text()
    assert "| structural | 0.1 | 4 |" in (reports / "speech" / "table.md").read_text()
    assert "googlenet gap" in (reports / "images" / "table.md").read_text()
    assert (reports / "images" / "curves.png").stat().st_size > 10_000
    assert "Running stage" not in run("dvc", "repro", cwd=folder).stdout

    scores = folder / "scores" / "smoke" / "synthetic.jsonl"
    scores.write_text("".join(scores.read_text().splitlines(keepends=True)[:-1]))
    shutil.rmtree(folder / "smoothers")
    refusal = run("python", "train.py", "synthetic", cwd=folder, check=False).stderr
    assert "can fit other clusters" in refusal


def test_the_table_of_methods_is_rebuilt_from_its_scores(clone):
    folder = clone / "pipelines" / "methods"
    (folder / "table.md").unlink()
    run("dvc", "repro", "--single-item", "table", cwd=folder)
    table = (folder / "table.md").read_text("utf-8")
    assert table == (ROOT / "pipelines" / "methods" / "table.md").read_text("utf-8")
    assert table in (ROOT / "docs" / "which-method.md").read_text("utf-8")


@pytest.mark.parametrize("name", ["synthetic", "speech", "images"])
@pytest.mark.usefixtures("study")
def test_a_structural_table_is_rebuilt_from_its_scores(clone, monkeypatch, name):
    monkeypatch.chdir(clone / "pipelines" / "structural")
    monkeypatch.setattr("sys.argv", ["report.py", name])
    path = Path("reports", "quick", name, "table.md")
    committed = path.read_text("utf-8")
    path.unlink()
    runpy.run_path("report.py")
    assert path.read_text("utf-8") == committed
    docs = (ROOT / "docs" / "structural-studies.md").read_text("utf-8")
    assert all(table in docs for table in committed.split("\n\n"))
