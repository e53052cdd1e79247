"""Trains every method on one task. `lk.compare` keeps each run in scores/, and reuses it."""

import math
from pathlib import Path
from typing import Any

import keras

import loras_keras as lk
from loras_keras.comparison.log import digest
from pipelines.common.params import Values, read_params
from pipelines.common.provenance import code_of
from pipelines.common.stores import keep_log_of
from pipelines.methods.tasks import TASKS


def as_method(name: str, params: Values | None) -> Any:
    return (params["loss"], lk.callbacks.AlphaSchedule(**params["schedule"])) if params else name


def main(name: str) -> None:
    params, task = read_params(), TASKS[name]()
    budget, (train, validation, test) = params["tasks"][name], task.splits

    def build_model() -> keras.Model:
        steps = budget["epochs"] * math.ceil(len(train[0]) / budget["batch_size"])
        rate = keras.optimizers.schedules.CosineDecay(budget["learning_rate"], steps, alpha=0.1)
        model = keras.Sequential(task.layers())
        model.compile(keras.optimizers.Adam(rate))
        return model

    code = code_of("methods", "compare", without=["parsing/data"])
    code["data"] = digest(task.splits)
    own_methods = {method: values for method, values in params["methods"].items() if values}
    log = Path("scores", f"{name}.jsonl")
    keep_log_of(code, log, {"budget": budget, "own_methods": own_methods})
    comparison = lk.compare(
        build_model,
        train,
        validation,
        test,
        {method: as_method(method, values) for method, values in params["methods"].items()},
        params["seeds"],
        epochs=budget["epochs"],
        batch_size=budget["batch_size"],
        alphas=params["alphas"],
        from_logits=True,
        ignore_class=task.ignore_class,
        log=log,
    )
    print(comparison)
