"""How many wrong intents `loras check --labels` finds. Prints Markdown.

It takes 10 BANKING77 rows of each intent, and gives a share of them another intent at random.
"""

import os
import random
from dataclasses import replace

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import loras_keras as lk
from loras_keras.parsing.training.label_check import find_suspects
from loras_keras.utils.tables import markdown_table

ROWS_AN_INTENT, SHARE = 10, 0.1


def main() -> None:
    generator, by_intent = random.Random(0), dict[str, list[lk.data.Example]]()
    pool = lk.data.read(os.path.join(os.environ["LORAS_DATA_DIR"], "banking77", "train.csv"))
    for row in generator.sample(pool, len(pool)):
        by_intent.setdefault(row.tree.name, []).append(row)
    rows = [row for own in by_intent.values() for row in own[:ROWS_AN_INTENT]]
    wrong = set(generator.sample(range(len(rows)), round(SHARE * len(rows))))
    for index in sorted(wrong):
        other = generator.choice([name for name in by_intent if name != rows[index].tree.name])
        rows[index] = replace(rows[index], tree=by_intent[other][0].tree)
    hits = [suspect.index in wrong for suspect in find_suspects(rows)]
    cells = [len(rows), len(wrong), len(hits), sum(hits), sum(hits[: len(wrong) // 2])]
    header = [
        "Rows",
        "Made wrong",
        "Listed",
        "Of those, made wrong",
        f"Of the first {len(wrong) // 2}",
    ]
    print(markdown_table(header, [cells]))


if __name__ == "__main__":
    main()
