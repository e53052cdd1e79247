"""Writes a few made-up rows in the file formats of the public data sets."""

import io
import json
import re
import tarfile

import numpy as np
from PIL import Image
from scipy.io import savemat, wavfile

import loras_keras as lk
from loras_keras.parsing.data.datasets import named

IMAGES = np.random.default_rng(0).integers(256, size=(100, 32, 32, 3), dtype="uint8")
LABELS = np.arange(100) % 10


def write_tar(path, files):
    with tarfile.open(path, "w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def records(rows, *labels):
    planes = [IMAGES[rows, :, :, colour].reshape(-1, 1024) for colour in range(3)]
    return (
        np.column_stack([*(column[rows] for column in labels), *planes]).astype("uint8").tobytes()
    )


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


def write_clips(folder, pattern, rate=8000, convert=lambda wave: (wave * 2**14).astype("int16")):
    times = np.arange(rate // 4) / rate
    for label, hertz in {"low": 300, "high": 900}.items():
        for take in range(5):
            path = folder / pattern.format(label=label, take=take)
            path.parent.mkdir(parents=True, exist_ok=True)
            wave = np.sin(2 * np.pi * (hertz + 40 * take + 400 * times) * times)
            wavfile.write(path, rate, convert(wave))
    return folder


def spoken_digits(path):
    """Two digits, with takes in each of the ranges that test, validate and train."""
    files, times = {}, np.arange(2000) / 8000
    for digit in range(2):
        for take in (0, 1, 20, 21, 35, 36):
            wave = np.sin(2 * np.pi * (300 + 600 * digit + take + 400 * times) * times)
            wavfile.write(data := io.BytesIO(), 8000, (wave * 2**14).astype("int16"))
            files[f"recordings/{digit}_speaker_{take}.wav"] = data.getvalue()
    write_tar(path, files)


def text_of(file, rows):
    if file.startswith("topv2"):
        lines = (f"garden\t{row.utterance}\t{row.tree}" for row in rows)
        return ["domain\tutterance\tsemantic_parse", *lines]
    if file.startswith("overnight"):
        return [f"{row.utterance}\t( call {row.tree.name.lower()} )" for row in rows]
    if file.endswith("seq.out"):
        return [" ".join(tags(row)) for row in rows]
    return [row.tree.name if file.endswith("label") else row.utterance for row in rows]


def tags(row):
    for word in re.finditer(r"\S+", row.utterance):
        slot = next((s for s in row.tree.slots if s.start <= word.start() < s.end), None)
        yield "O" if slot is None else ("B-" if slot.start == word.start() else "I-") + slot.name


def intent_sets(folder, flat):
    """BANKING77 and CLINC150."""
    lists = {
        name: [[row.utterance, row.tree.name] for row in flat if row.split == split][:20]
        for name, split in {"train": "train", "val": "valid", "test": "test"}.items()
    }
    for name in "banking77", "clinc150":
        (folder / name).mkdir()
    for name in "train", "test":
        lines = (f'"{text}",{intent}' for text, intent in lists[name])
        (folder / "banking77" / f"{name}.csv").write_text("\n".join(["text,category", *lines]))
    lists["oos_test"] = [["who won the cup", "oos"]]
    (folder / "clinc150" / "data_full.json").write_text(json.dumps(lists))


def write_all(folder):
    """Fills a `LORAS_DATA_DIR`. The utterances are those of `demo` that have no nested intent."""
    flat = [row for row in lk.data.read("demo") if str(row.tree).count("[IN:") == 1]
    for file in named._checksums():
        split = "train" if "train" in file else "test" if "test" in file else "valid"
        rows = [row for row in flat if row.split == split][: 20 if split == "train" else 8]
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text("\n".join(text_of(file, rows)) + "\n")
    intent_sets(folder, flat)
    for name in "fsdd", "cifar10_jpeg":
        (folder / name).mkdir()
    spoken_digits(folder / "fsdd" / "recordings.tar.gz")
    pictures(folder).rename(folder / "cifar10_jpeg" / "cifar10_jpeg.tar.gz")
    return folder
