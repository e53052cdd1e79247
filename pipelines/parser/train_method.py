"""Trains a method of `params.yaml`, or resumes it. Usage: train_method.py DATA METHOD RUN"""

import os
import sys
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import loras_keras as lk
from loras_keras.errors import InputError
from loras_keras.parsing.cli.startup import show_messages
from loras_keras.parsing.settings import read_config
from loras_keras.parsing.training.checkpoint import ChangedError

data, method, run = sys.argv[1], sys.argv[2], Path(sys.argv[3])
logger = show_messages()
try:
    settings = read_config(Path("params.yaml"), method)
    settings |= {"smoothing": method, "format": "jsonl", "encoding": None}
    settings |= {"dvclive_dir": run / "curves", "overwrite": True}
    try:
        lk.train(data, run / "model", resume=True, **settings)
    except ChangedError as error:
        logger.info(f"Not resuming the interrupted run, since {error.changes}")
        lk.train(data, run / "model", **settings)
except InputError as error:
    sys.exit(f"error: {error}")
except KeyboardInterrupt:
    sys.exit(130)
