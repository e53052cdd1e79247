"""What lookup tables add to a parser that has few rows. Prints Markdown.

Usage: lookups.py OUT [SPLIT]. It trains the default parser on 300 SNIPS rows into OUT, unless that
exists. The tables list the slots' values in all of SNIPS's training rows, or in a tenth of them.
"""

import os
import random
import sys
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import loras_keras as lk
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.engines.keras_engine import KerasEngine
from loras_keras.parsing.training.lookup_tables import everyday_values
from loras_keras.utils.tables import markdown_table

ROWS = 300


def main(out: str, split: str = "test") -> None:
    pool = lk.data.read("snips", "train")
    random.Random(0).shuffle(pool)
    parser = lk.Parser.load(out) if Path(out).exists() else lk.train(pool[:ROWS], out)
    parser, table = parser.on_tensorflow(), []
    for title, rows in ("none", []), ("a tenth", pool[: len(pool) // 10]), ("all", pool):
        lexicon = Lexicon()
        for row in rows:
            for slot in row.tree.slots:
                lexicon.values.setdefault(slot.name, []).append(
                    row.utterance[slot.start : slot.end]
                )
        lexicon.everyday = everyday_values(lexicon, pool[:ROWS], parser.network.tokenizer)
        parser.network.use_lexicon(lexicon)
        parser.engine = KerasEngine(parser.network)
        scores = lk.evaluate(parser, "snips", split)
        table.append([title, f"{scores['frame_accuracy']:.1%}", f"{scores['slot_f1']:.1%}"])
    print(markdown_table(["Rows behind the tables", "Frame accuracy", "Slot F1"], table))


if __name__ == "__main__":
    main(*sys.argv[1:])
