"""`compare`: every method with the same seeds, budget and tuning."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import keras

from loras_keras.comparison.log import Log, Run, digest
from loras_keras.comparison.methods import Method, read_methods
from loras_keras.comparison.result import Comparison
from loras_keras.comparison.trainer import Trainer
from loras_keras.ops.arguments import check_integer, check_number, invalid
from loras_keras.utils.progress import Progress


def compare(
    build_model: Callable[[], keras.Model],
    train: Any,
    validation: Any,
    test: Any = None,
    methods: Any = None,
    seeds: int | Sequence[int] = 3,
    *,
    epochs: int = 10,
    batch_size: int = 32,
    alphas: Sequence[float] | None = None,
    from_logits: bool | None = None,
    ignore_class: int | None = None,
    axis: int = -1,
    log: str | os.PathLike[str] | None = None,
    verbose: bool = True,
) -> Comparison:
    """Trains a model with each loss, and scores it before and after temperature scaling.

    For one seed, every method gets the same starting weights and, from arrays, the same batches.
    The function seeds the global random generators. Print the result, or use its `runs`,
    `difference(method, other, score)` and `plot()`.

    Args:
        build_model: Returns a new classifier with one output. If it is compiled, its optimizer,
            `jit_compile` and `steps_per_execution` are used; otherwise Adam.
        train: `(x, y)`, or a data set of such batches.
        validation: The same. It fits the temperature, and chooses among `alphas`.
        test: The rows to score. Without them, each half of `validation` is scored with the
            temperature of the other.
        methods: A list of names: `none`, `uniform`, `loras`, `confusion`, `max_suppression`,
            `prior` and `structural`. All but the first may end in `_annealed`, for the default
            `AlphaSchedule`. Or a dict from your own names to those, to Keras losses, to a
            `StructuralSmoother`, or to `(loss, schedule)`.
            By default `none`, `uniform`, `loras`, `confusion`, and the second and last annealed.
        seeds: The number of seeds, or the seeds.
        epochs: The length of every run.
        batch_size: For arrays.
        alphas: Values of α that each method tries with the first seed. The best validation
            accuracy wins, and among equals the best NLL. By default α is the loss's own.
        from_logits: Whether the model returns logits. By default, whether its outputs are not
            probabilities.
        ignore_class: A label whose rows do not count.
        axis: The class axis of the output.
        log: A file that keeps each run as it ends. A later call reuses the runs in it.
        verbose: Whether to show progress, on standard error.

    Returns:
        A `Comparison`, which prints as a table.

    Example:

    >>> from sklearn.datasets import load_digits
    >>> x, y = load_digits(return_X_y=True)
    >>> def build_model():
    ...     return keras.Sequential([keras.Input((64,)), keras.layers.Dense(10)])
    >>> train, validation, methods = (x[:300], y[:300]), (x[300:], y[300:]), ["none", "uniform"]
    >>> result = lk.compare(build_model, train, validation, methods=methods, seeds=1, epochs=1)
    >>> [(run["method"], run["seed"]) for run in result.runs]
    [('none', 0), ('uniform', 0)]
    """
    chosen = read_methods(methods)
    seeds = _read_seeds(seeds)
    alphas = [] if alphas is None else [check_number("alphas", alpha, below=1) for alpha in alphas]
    grids = [
        [None]
        if method.default_alpha is None
        else list(dict.fromkeys(alphas or [method.default_alpha]))
        for method in chosen
    ]
    data = {"train": train, "validation": validation} | ({} if test is None else {"test": test})
    trainer = Trainer(
        build_model,
        data,
        epochs=check_integer("epochs", epochs, minimum=1),
        batch_size=check_integer("batch_size", batch_size, minimum=1),
        from_logits=from_logits,
        ignore_class=ignore_class,
        axis=axis,
    )
    kept = Log(log, {} if log is None else trainer.describe())
    total = sum(len(grid) + len(seeds) - 1 for grid in grids)
    progress = Progress(verbose)
    for method, grid in zip(chosen, grids, strict=True):
        method.check(trainer.task)
        if not kept.find(method=method.name) and (headline := trainer.prepare(method, grid)):
            progress.say(f"{method.name}: {headline}")
    runs: list[Run] = []
    trials: list[Run] = []
    done = 0
    with progress:
        progress.begin("Comparing", total * epochs)
        advance = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: progress.advance())

        def run(method: Method, alpha: float | None, seed: int) -> Run:
            nonlocal done
            title = method.name + ("" if alpha is None else f", α {alpha:g}") + f", seed {seed}"
            recipe = digest(method.describe())
            scores = kept.find(method=method.name, recipe=recipe, alpha=alpha, seed=seed)
            if scores is None:
                try:
                    scores = trainer.run(method, alpha, seed, advance) | {"recipe": recipe}
                except Exception as error:
                    error.add_note(f"This happened in the run of {title}.")
                    raise
                kept.add(scores)
            done += 1
            progress.jump_to(done * epochs)
            progress.say(
                f"[{done}/{total}] {title}: validation accuracy {scores['val_accuracy']:.2%}"
            )
            return {key: value for key, value in scores.items() if key != "recipe"}

        for method, grid in zip(chosen, grids, strict=True):
            tried = [run(method, alpha, seeds[0]) for alpha in grid]
            best = best_trial(tried)
            trials += [trial for trial in tried if trial is not best]
            runs += [best, *(run(method, best["alpha"], seed) for seed in seeds[1:])]
    return Comparison(runs, trials, has_test=test is not None)


def best_trial(runs: Sequence[Run]) -> Run:
    return max(runs, key=lambda run: (run["val_accuracy"], -run["val_nll"]))


def _read_seeds(seeds: Any) -> list[int]:
    if not hasattr(seeds, "__iter__"):
        return list(range(check_integer("seeds", seeds, minimum=1)))
    chosen = [check_integer("seeds", seed, minimum=0) for seed in seeds]
    if not chosen or len(set(chosen)) < len(chosen):
        raise invalid("seeds", "a number, or distinct seeds", seeds)
    return chosen
