"""Runs a converted network on ONNX Runtime."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import safetensors

from loras_keras.errors import InputError
from loras_keras.parsing import storage
from loras_keras.parsing.card import Card
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.decoded import SPANS_AT_ONCE, Decoded
from loras_keras.parsing.engines.engine import Engine
from loras_keras.parsing.engines.lookups import GramCounter, ValueFinder
from loras_keras.parsing.engines.plain_tokenizer import PLAIN_TOKENIZERS
from loras_keras.parsing.grammars.top_choices import judge_spans, judge_tags
from loras_keras.parsing.tokenizers.rows import Row

JUDGES = {"span_parser": judge_spans, "sentence_tagger": judge_tags}  # by network
MICROSOFT = "com.microsoft"  # the domain of ONNX Runtime's own ops
ENCODER = "read"  # the scope of the names of the encoder's nodes
GRAM_HASHES = "grams/hashes"

_LONG_ROW = 48  # tokens; the memory for the spans of a longer one is given back
_TOKENS_AT_ONCE = 384  # more would leave the processor's cache, and be no faster
_MOST_PADDING = 16  # tokens, which take about as long as starting another batch


def onnx_runtime() -> ModuleType:
    """Imports ONNX Runtime without its telemetry, which is otherwise on."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def open_session(folder: Path, options: Any = None, **more: Any) -> Any:
    """Reads the weights into memory, since a mapped file could change under a running server."""
    options = options or onnx_runtime().SessionOptions()
    options.log_severity_level = 3
    if not (threads := os.environ.get("LORAS_THREADS", "").strip() or "0").isdecimal():
        raise InputError(f"LORAS_THREADS must be a number of threads, got {threads!r}")
    options.intra_op_num_threads = int(threads)
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if os.environ.get("OMP_WAIT_POLICY", "").upper() == "PASSIVE":
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # it would keep a plan for each shape
    weights = (folder / storage.WEIGHTS).read_bytes()
    options.add_external_initializers_from_files_in_memory(
        [storage.WEIGHTS], [weights], [len(weights)]
    )
    graph = str(folder / storage.GRAPH)
    return onnx_runtime().InferenceSession(graph, options, ["CPUExecutionProvider"], **more)


class OnnxEngine(Engine):
    """Does the work on strings in Python, and gives the graph the numbers that it asks for."""

    grammar: Any

    def __init__(self, folder: Path, card: Card) -> None:
        with storage.reading(folder / storage.TOKENIZER):
            tokenizer = PLAIN_TOKENIZERS[str(card.tokenizer)](storage.read_tokenizer(folder))
        super().__init__(grammar := card.rules, tokenizer)
        self._session = open_session(folder)
        self._giving_back = onnx_runtime().RunOptions()
        self._giving_back.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        self._judge, self._inputs = JUDGES[card.network], self._session.get_inputs()
        with safetensors.safe_open(folder / storage.WEIGHTS, "numpy") as stored:
            counts_grams = any(x.name == "grams" for x in self._inputs)
            self._grams = GramCounter(
                stored.get_tensor(GRAM_HASHES) if counts_grams else np.zeros(0)
            )
        self._values = ValueFinder(card.lexicon, grammar.symbols[grammar.first_slot :])

    def batches(self, lengths: Sequence[int]) -> Iterator[slice]:
        first = 0
        for last, length in enumerate(lengths):
            rows = last + 1 - first
            is_full = rows * length > min(_TOKENS_AT_ONCE, SPANS_AT_ONCE // length)
            padding = rows * length - sum(lengths[first : last + 1])
            if rows > 1 and (is_full or padding > _MOST_PADDING):
                yield slice(first, first := last)
        if lengths:
            yield slice(first, None)

    def decode(
        self, texts: Sequence[str], rows: Sequence[Row], beam: int, folds: np.ndarray
    ) -> Decoded:
        makers = {
            "ids": lambda: _padded([row.ids for row in rows], self.tokenizer.pad_id),
            "starts": lambda: _padded([row.starts for row in rows], -1),
            "lengths": lambda: np.array([len(row.ids) - 2 for row in rows], np.int32),
            "folds": lambda: folds,
            "grams": lambda: np.stack([*map(self._grams.counts, texts)]),
            "reaches": lambda: _padded([*map(self._values.reaches, texts, rows)], 0),
        }
        options = self._giving_back if len(rows[-1].ids) > _LONG_ROW else None
        inputs = {x.name: makers[x.name]() for x in self._inputs}
        # An output that lay in the runtime's own memory would keep it from shrinking.
        return Decoded(*map(np.array, self._session.run(None, inputs, options)))

    def judge(self, choices: Sequence[int], tree: Tree, row: Row) -> list[bool]:
        return self._judge(choices, tree, row, self.grammar)


def _padded(rows: Sequence[np.ndarray], filler: int) -> np.ndarray:
    batch = np.full((len(rows), max(map(len, rows)), *rows[0].shape[1:]), filler, np.int32)
    for i, row in enumerate(rows):
        batch[i, : len(row)] = row
    return batch
