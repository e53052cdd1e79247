"""Writes each data set's inputs and all its kinds of labels to features/NAME.npz.

A file has `train_x`, `valid_x` and `test_x`, the right labels as `train_y`, `valid_y` and
`test_y`, and any real wrong labels as `train_y_KIND` and `valid_y_KIND`.
"""

import csv
import io
import json
from pathlib import Path

import keras
import numpy as np
from PIL import Image
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.reading import read
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.utils import atomic
from pipelines.common.datasets import files_in, find_data
from pipelines.common.params import Values, read_params
from pipelines.methods import tasks

Arrays = dict[str, np.ndarray]
SPLITS = ("train", "valid", "test")
_CROWD_LABELS = ("majority", "one_person", "worst")


def cifar_pixels(sizes: Values) -> Arrays:
    """CIFAR-10, with the labels that crowd workers gave in CIFAR-10N (Wei et al., 2022)."""
    files = {
        "/".join(path.parts[-3:]): data
        for path, data in files_in(find_data("cifar10_jpeg/cifar10_jpeg.tar.gz"))
        if path.suffix == ".jpg"
    }
    labelled = _shuffled(_table("cifar10n/labels.csv"))
    classes = {row["file"].split("/")[1]: row["clean"] for row in labelled}
    test = [name for name in sorted(files) if name.startswith("test/")]
    rows = {
        "train": labelled[: sizes["train"]],
        "valid": labelled[-sizes["valid"] :],
        "test": [{"file": f, "clean": classes[f.split("/")[1]]} for f in _shuffled(test)],
    }
    arrays = {}
    for split in SPLITS:
        part = rows[split][: sizes[split]]
        images = (Image.open(io.BytesIO(files[row["file"]])).convert("RGB") for row in part)
        arrays[f"{split}_x"] = np.stack(list(map(np.array, images)))
        arrays[f"{split}_y"] = np.array([int(row["clean"]) for row in part])
        for kind in _CROWD_LABELS * (split != "test"):
            arrays[f"{split}_y_{kind}"] = np.array([int(row[kind]) for row in part])
    return arrays


def cifar(sizes: Values) -> Arrays:
    """The same images as the features of a pretrained ResNet."""
    import keras_nlp

    encoder = keras.Sequential(
        [
            keras.Input((32, 32, 3)),
            keras.layers.Resizing(sizes["side"], sizes["side"]),
            keras.layers.Rescaling(1 / 58, -2),  # about ImageNet's deviation and mean
            keras_nlp.models.Backbone.from_preset(sizes["encoder"]),
            keras.layers.GlobalAveragePooling2D(),
        ]
    )
    arrays = cifar_pixels(sizes)
    return arrays | _standardised([encoder.predict(arrays[f"{s}_x"], 64, 0) for s in SPLITS])


def banking(sizes: Values) -> Arrays:
    """BANKING77, as sentence vectors."""
    pool, test = (_shuffled(read(find_data(f"banking77/{n}.csv"))) for n in ("train", "test"))
    parts = [pool[: sizes["train"]], pool[-sizes["valid"] :], test[: sizes["test"]]]
    return _intents(parts) | _sentence_vectors(parts, sizes["encoder"])


def clinc(sizes: Values) -> Arrays:
    """The 150 intents of CLINC150, as sentence vectors."""
    splits = json.loads(find_data("clinc150/data_full.json").read_text("utf-8"))
    rows = ([Example(t, Tree(f"IN:{i}")) for t, i in splits[s]] for s in ("train", "val", "test"))
    parts = [_shuffled(part)[: sizes[split]] for split, part in zip(SPLITS, rows, strict=True)]
    return _intents(parts) | _sentence_vectors(parts, sizes["encoder"])


def atis(sizes: Values) -> Arrays:
    """The intents of ATIS, as sentence vectors. Three rows in four ask for a flight."""
    parts = _of_known_intents([read("atis", split) for split in SPLITS])
    return _intents(parts) | _sentence_vectors(parts, sizes["encoder"])


def massive(sizes: Values) -> Arrays:
    """The intents of English MASSIVE, as token ids for a network that is fine-tuned."""
    from huggingface_hub import hf_hub_download
    from tokenizers import BertWordPieceTokenizer

    tokenizer = BertWordPieceTokenizer(hf_hub_download(sizes["encoder"], "vocab.txt"))
    tokenizer.enable_truncation(sizes["tokens"])
    tokenizer.enable_padding(length=sizes["tokens"])
    rows = (read(find_data("massive/en-US.jsonl"), split) for split in SPLITS)
    parts = _of_known_intents(
        [_shuffled(part)[: sizes[s]] for s, part in zip(SPLITS, rows, strict=True)]
    )
    ids = ([tokenizer.encode(row.utterance).ids for row in part] for part in parts)
    return _intents(parts) | {f"{s}_x": np.array(x, "i4") for s, x in zip(SPLITS, ids, strict=True)}


def _of_known_intents(parts: list[list[Example]]) -> list[list[Example]]:
    known = {row.tree.label for row in parts[0]}
    return [[row for row in part if row.tree.label in known] for part in parts]


def _intents(parts: list[list[Example]]) -> Arrays:
    names = sorted({row.tree.label for row in parts[0]})
    labels = ([names.index(row.tree.label) for row in part] for part in parts)
    return {f"{split}_y": np.array(y) for split, y in zip(SPLITS, labels, strict=True)}


def _sentence_vectors(parts: list[list[Example]], encoder: str) -> Arrays:
    """Returns the mean token states of a sentence encoder."""
    from loras_keras.parsing.grammars import learn_grammar
    from loras_keras.parsing.networks.parser_network import mean_state
    from loras_keras.parsing.settings import make_settings
    from loras_keras.parsing.training.initial_network import initial_network

    settings = make_settings({"backbone": encoder, "slot_edges": "words"})
    network, vectors = initial_network(parts[0], learn_grammar(parts[0]), settings), []
    for part in parts:
        tokens = network.tokenizer.rows([row.utterance for row in part])
        targets = [{"ids": row.ids, "lengths": np.array(len(row.ids) - 2, "i4")} for row in tokens]
        vectors.append(network.in_batches(lambda e: mean_state(e.states, e.source), targets))
    return _standardised(vectors)


def hausa(sizes: Values) -> Arrays:
    """Hausa news titles (Hedderich et al., 2020), whose wrong labels come from keyword rules."""
    files = ("train_clean", "dev", "test", "train_clean_noisy_labels")
    tables = [_table(f"hausa_topics/{name}.tsv", delimiter="\t") for name in files]
    names = sorted({row["label"] for row in tables[0]})
    labels = [np.array([names.index(row["label"]) for row in table]) for table in tables]
    texts = [[row["news_title"] for row in table] for table in tables[:3]]
    grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    axes = TruncatedSVD(sizes["width"], random_state=0).fit(grams.fit_transform(texts[0]))
    arrays = dict(zip(("train_y", "valid_y", "test_y", "train_y_rules"), labels, strict=True))
    return arrays | _standardised([axes.transform(grams.transform(part)) for part in texts])


def fashion(sizes: Values) -> Arrays:
    return _of_task(tasks.fashion(), sizes)


def digits(sizes: Values) -> Arrays:
    return _of_task(tasks.digits(), sizes)


def _of_task(task: tasks.Task, sizes: Values) -> Arrays:
    return {
        f"{split}_{name}": values[: sizes.get(split)]
        for split, rows in zip(SPLITS, task.splits, strict=True)
        for name, values in zip("xy", rows, strict=True)
    }


def _table(name: str, **options: str) -> list[dict[str, str]]:
    with find_data(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, **options))  # type: ignore[call-overload]


def _shuffled(rows: list) -> list:
    return [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]


def _standardised(parts: list[np.ndarray]) -> Arrays:
    """Centres the features, and gives them the variance 1 on average."""
    mean = parts[0].mean(0)
    scale = (parts[0] - mean).std()
    return {f"{s}_x": ((x - mean) / scale).astype("f4") for s, x in zip(SPLITS, parts, strict=True)}


_MAKERS = cifar, cifar_pixels, banking, clinc, atis, massive, hausa, fashion, digits
DATA = {make.__name__: make for make in _MAKERS}


def main(*names: str) -> None:
    for name in names:
        arrays = DATA[name](read_params()["data"][name])
        with atomic.replacing(Path("features", f"{name}.npz")) as draft:
            np.savez(draft, **arrays)  # type: ignore[arg-type]
