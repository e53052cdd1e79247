"""One measurement of `backbones.py`. Usage: backbones_worker.py MODEL [BATCH, SINGLE_ROWS]"""

import json
import os
import resource
import sys

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

from release_worker import parsing_rate

import loras_keras as lk


def main(model: str, texts: str) -> None:
    parser, (batch, single_rows) = lk.Parser.load(model), json.loads(texts)
    figures = {
        "batches": parsing_rate(parser, [batch]),
        "single_rows": parsing_rate(parser, [[text] for text in single_rows]),
        "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
