"""One measurement of `release.py`. It uses only the public interface, so any revision can run it.

Usage: release_worker.py JOB, a JSON object with `data`, `rows` and the settings of `lk.train`.
"""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

import loras_keras as lk

VALIDATION_ROWS, PARSED_ROWS, SINGLE_ROWS, REPEATS = 32, 512, 32, 3


def parsing_rate(parser: lk.Parser, batches: list[list[str]]) -> float:
    """Returns the rows a second in the fastest pass. The first pass includes the tracing."""
    seconds = []
    for _ in range(1 + REPEATS):
        began = time.perf_counter()
        for batch in batches:
            parser.parse(batch)
        seconds.append(time.perf_counter() - began)
    return sum(map(len, batches)) / min(seconds)


def main(job: str) -> None:
    settings = json.loads(job)
    data, train = settings.pop("data"), lk.train  # its import is not timed

    def sample(split: str, count: int) -> list[lk.data.Example]:
        rows = lk.data.read(data, split)
        return random.Random(0).sample(rows, min(count, len(rows)))

    training, validation = sample("train", settings.pop("rows")), sample("valid", VALIDATION_ROWS)
    utterances = [row.utterance for row in sample("test", PARSED_ROWS)]
    with tempfile.TemporaryDirectory() as scratch:
        model, began = Path(scratch, "model"), time.perf_counter()
        parser = train(training + validation, model, **settings)
        seconds = time.perf_counter() - began
        first, *later = json.loads((model / "parser.json").read_text("utf-8"))["history"]
        rates = {
            "whole_run": len(training) * (1 + len(later)) / seconds,
            "later_epochs": len(training) * len(later) / (later[-1]["seconds"] - first["seconds"]),
            "batches": parsing_rate(parser, [utterances]),
            "single_rows": parsing_rate(parser, [[text] for text in utterances[:SINGLE_ROWS]]),
        }
    print(json.dumps([lk.__file__, rates]))


if __name__ == "__main__":
    main(*sys.argv[1:])
