"""The parser's speed and memory beside two BARTs that write the trees as text. Prints Markdown.

Usage: parser.py MODEL [DATA], with a model that was trained on DATA (by default snips). It needs
Linux and idle cores, and for Hugging Face's BART the [bench] extra.
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import numpy as np
from contestants import Job
from measure import print_table
from tokenizers import ByteLevelBPETokenizer

import loras_keras as lk
from loras_keras.data import Example
from loras_keras.parsing.training.batches import epoch_order

TRAINING_BATCHES, PARSED_ROWS, SINGLE_ROWS = 4, 256, 100
TASKS = {
    "ours": ["train", "parse"],
    "ours, XLA": ["train"],
    "ours, exported": ["parse"],
    "keras-nlp": ["train", "parse"],
    "Hugging Face": ["train", "parse"],
}
COLUMNS = {
    "trained": "training rows/s",
    "parsed": "parsed rows/s",
    "median": "median ms",
    "p99": "99th percentile ms",
    "start": "start-up s",
    "train_mb": "training MB",
    "parse_mb": "parsing MB",
}


def make_job(model: str, data: str, scratch: str) -> Job:
    """The peers get their tokens ready-made, and batches sorted by the length of the tree."""
    parser = lk.Parser.load(model)
    card, ours = parser.card, parser.network.tokenizer
    lk.export(parser, Path(scratch, "export"))
    vocabulary = {token: i for i, token in enumerate(ours.vocabulary)}
    tokenizer = ByteLevelBPETokenizer(
        vocabulary, [tuple(m.split(" ")) for m in ours.config()["merges"]]
    )

    def encoded(row: Example) -> dict[str, Any]:
        source, target = (tokenizer.encode(f" {text}").ids for text in (row.utterance, row.tree))
        ends = {"ids": [0, *source, 2], "actions": [*target, 2]}
        return {"utterance": row.utterance, "tree": str(row.tree), **ends}

    training = list(map(encoded, lk.data.read(data, "train")))
    test = list(map(encoded, lk.data.read(data, "test")))
    test = [test[i] for i in np.random.default_rng(0).permutation(len(test))[:PARSED_ROWS]]
    by_length = sorted(test, key=lambda row: len(row["actions"]))
    order = epoch_order(training, 32, seed=0, epoch=0)[:TRAINING_BATCHES]
    return Job(
        model=model,
        scratch=scratch,
        sizes=card.sizes | {"decoder_layers": card.decoder_layers},
        frozen_layers=card.settings.frozen_layers or 0,
        training=[[training[i] for i in batch] for batch in order],
        batches=[by_length[i : i + 64] for i in range(0, len(test), 64)],
        singles=test[:SINGLE_ROWS],
    )


def run_contestant(name: str, task: str, job: Path) -> dict[str, str]:
    command = [
        sys.executable,
        str(Path(__file__).with_name("contestants.py")),
        name,
        task,
        str(job),
    ]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output.splitlines()[-1])


def main(model: str, data: str = "snips") -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        job = Path(scratch, "job.json")
        job.write_text(json.dumps(asdict(make_job(model, data, scratch))))
        for name, tasks in TASKS.items():
            if name == "Hugging Face" and not all(
                map(importlib.util.find_spec, ("torch", "transformers"))
            ):
                print(f"Skipping {name}, since torch or transformers is not installed.\n")
                continue
            figures: dict[str, str] = {}
            for task in tasks:
                figures |= run_contestant(name, task, job)
            rows.append([name, *map(figures.get, COLUMNS)])
    print_table(["", *COLUMNS.values()], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
