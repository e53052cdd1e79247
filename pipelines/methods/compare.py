"""Trains every method on one task, and keeps each run in scores/. Usage: compare.py TASK"""

import math
import sys
from pathlib import Path
from typing import Any

import keras
from ruamel.yaml import YAML
from tasks import IGNORED, TASKS

import loras_keras as lk

name = sys.argv[1]
params = YAML(typ="safe").load(Path("params.yaml"))
budget, task = params["tasks"][name], TASKS[name]()
train, validation, test = task.splits


def build_model() -> keras.Model:
    steps = budget["epochs"] * math.ceil(len(train[0]) / budget["batch_size"])
    rate = keras.optimizers.schedules.CosineDecay(budget["learning_rate"], steps, alpha=0.1)
    model = keras.Sequential(task.layers())
    model.compile(keras.optimizers.Adam(rate))
    return model


def method(name: str, own: dict[str, Any] | None) -> Any:
    return (own["loss"], lk.callbacks.AlphaSchedule(**own["schedule"])) if own else name


result = lk.compare(
    build_model,
    train,
    validation,
    test,
    {name: method(name, own) for name, own in params["methods"].items()},
    params["seeds"],
    epochs=budget["epochs"],
    batch_size=budget["batch_size"],
    alphas=params["alphas"],
    from_logits=True,
    ignore_class=IGNORED if name == "slots" else None,
    log=f"scores/{name}.jsonl",
)
print(result)
