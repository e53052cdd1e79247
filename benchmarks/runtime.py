"""One parser on TensorFlow, on ONNX Runtime, and in 8 bits, beside its bare encoder.

Usage: runtime.py MODEL DATA [OTHER_MODEL]. The messages are DATA's test rows. OTHER_MODEL runs on
TensorFlow, for comparison. Use idle cores. Prints Markdown.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import numpy as np
import onnx
from serving import CLIENTS, LORAS, good, load, running, timed

import loras_keras as lk
from loras_keras.parsing.engines.onnx_engine import ENCODER, open_session
from loras_keras.parsing.evaluation.evaluate import overall
from loras_keras.parsing.evaluation.judging import judge
from loras_keras.utils.tables import markdown_table

ROUNDS, SINGLE_ROWS, BATCH_ROWS = 3, 100, 400

Run = Callable[[Sequence[str]], Any]


def bare_encoder(parser: lk.Parser, texts: Sequence[str], scratch: Path) -> Run:
    """Returns an export's encoder alone, on ids that are ready, in the engine's own batches."""
    assert parser.folder is not None
    model = onnx.load(parser.folder / "network.onnx")
    norms = (n for n in model.graph.node if n.op_type == "LayerNormalization")
    states = [node.output[0] for node in norms if node.name.startswith(ENCODER)][-1]
    model.graph.value_info.append(onnx.helper.make_tensor_value_info(states, 1, None))
    encoder = onnx.utils.Extractor(model).extract_model(["ids", "lengths"], [states])
    onnx.save(encoder, scratch / "network.onnx")
    (scratch / "weights.safetensors").write_bytes(b"unused")
    session = open_session(scratch)
    ids = {t: row.ids for t, row in zip(texts, parser.engine.tokenizer.rows(texts), strict=True)}

    def run(batch: Sequence[str]) -> None:
        rows = sorted((ids[text] for text in batch), key=len)
        for part in parser.engine.batches([*map(len, rows)]):
            lengths = np.array([len(row) - 2 for row in rows[part]], np.int32)
            padded = np.zeros((len(lengths), lengths[-1] + 2), np.int32)
            for i, row in enumerate(rows[part]):
                padded[i, : len(row)] = row
            session.run(None, {"ids": padded, "lengths": lengths})

    return run


def speeds(runs: dict[str, Run], texts: Sequence[str]) -> dict[str, list[str]]:
    """The contestants take turns, and the first round only warms them up."""
    rounds: dict[str, list[tuple[float, float]]] = {name: [] for name in runs}
    for _ in range(1 + ROUNDS):
        for name, run in runs.items():
            one = statistics.median(timed(run, [text]) for text in texts[:SINGLE_ROWS])
            rounds[name].append((1e3 * one, len(texts) / timed(run, texts)))
    medians = {name: np.median(times[1:], 0) for name, times in rounds.items()}
    return {name: [f"{one:.1f}", f"{many:.0f}"] for name, (one, many) in medians.items()}


def as_commands(folder: Path, engine: str, texts: Sequence[str]) -> list[str]:
    """Returns the seconds of a whole `loras parse`, and the most memory that a server took."""
    environment = os.environ | {"LORAS_ENGINE": engine}
    command = [LORAS, "parse", str(folder), "--json", texts[0]]
    start = timed(lambda: json.loads(subprocess.check_output(command, env=environment)))
    with running(folder, engine) as server:
        load(server.port, map(good, texts), CLIENTS, Counter())
        return [f"{start:.1f}", f"{server.megabytes('VmHWM'):,}"]


def main(model: str, data: str, other: str | None = None) -> None:
    rows = lk.data.read(data, "test", skip_invalid=True)
    texts = [row.utterance for row in rows[:: 1 + len(rows) // BATCH_ROWS]]
    with tempfile.TemporaryDirectory() as scratch:
        on_keras = lk.Parser.load(model, engine="tensorflow")
        export = lk.export(on_keras, Path(scratch, "export"), format="onnx", bits=8)
        parsers = {
            "TensorFlow": (on_keras, "tensorflow"),
            "ONNX Runtime, 32 bits": (lk.Parser.load(model), "onnx"),
            "ONNX Runtime, 8 bits": (lk.Parser.load(export), "onnx"),
        }
        runs: dict[str, Run] = {name: parser.parse for name, (parser, _) in parsers.items()}
        runs["The bare encoder, 8 bits"] = bare_encoder(
            lk.Parser.load(export), texts, Path(scratch)
        )
        if other:
            runs["The other model on TensorFlow"] = lk.Parser.load(other, engine="tensorflow").parse
        table = speeds(runs, texts)
        for name, (parser, engine) in parsers.items():
            table[name] += as_commands(parser.own_folder(), engine, texts)
        trees = None
        for name, (parser, _) in parsers.items():
            scores = overall(judged := judge(parser, rows))
            trees = trees or [row.parse.tree for row in judged]
            changed = sum(row.parse.tree != tree for row, tree in zip(judged, trees, strict=True))
            shares = (scores[key] or 0 for key in ("frame_accuracy", "tree_ece_calibrated"))
            table[name] += [f"{changed} of {len(rows):,}", *(f"{100 * x:.1f}" for x in shares)]
    titles = ["", "One message, ms", "Messages a second", "`loras parse`, s", "Server, MB"]
    titles += ["Other trees", "Frames, %", "ECE, %"]
    cells = ([name, *row, *[""] * (len(titles) - 1 - len(row))] for name, row in table.items())
    print(markdown_table(titles, list(cells)))


if __name__ == "__main__":
    main(*sys.argv[1:])
