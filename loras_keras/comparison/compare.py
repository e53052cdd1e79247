"""`compare`: every method with the same seeds, budget and tuning."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras

from loras_keras.comparison.log import Log, Run, digest
from loras_keras.comparison.methods import Method, default_methods, read_methods
from loras_keras.comparison.result import Comparison
from loras_keras.comparison.scores import ALL_SCORES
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
    axis: int | None = None,
    score: str = "accuracy",
    fit: Mapping[str, Any] | None = None,
    log: str | os.PathLike[str] | None = None,
    verbose: bool = True,
) -> Comparison:
    """Trains a model with each loss, and scores it before and after temperature scaling.

    For one seed, every method gets the same starting weights and, from arrays, the same batches.
    The function seeds the global random generators. Print the result, or use its `runs`,
    `best_model`, `difference(method, other, score)` and `plot()`.

    Args:
        build_model: Returns a new classifier with one output, which is a softmax, one sigmoid or
            their logits. If it is compiled, its optimizer, `jit_compile` and
            `steps_per_execution` are used; otherwise Adam.
        train: `(x, y)`, or a data set of such batches. String labels stand for the model's
            outputs in sorted order.
        validation: The same. It fits the temperature, and chooses among `alphas`.
        test: The rows to score. Without them, each half of `validation` is scored with the
            temperature of the other.
        methods: A list of names: `none`, `uniform`, `loras`, `confusion`, `max_suppression`,
            `prior`, `robust` and `structural`. All but the first may end in `_annealed`, for the
            default `AlphaSchedule`. Or a dict from your own names to those, to Keras losses, to a
            `StructuralSmoother`, or to `(loss, schedule)`.
            By default `none`, `robust`, and `uniform` and `confusion`, plain and annealed; and
            `loras` where there are enough classes for it to smooth.
        seeds: The number of seeds, or the seeds.
        epochs: The length of every run.
        batch_size: For arrays.
        alphas: Values of α that each method tries with the first seed. The best validation
            `score` wins, and among equals the best NLL. By default α is the loss's own.
        from_logits: Whether the model returns logits. By default, whether its outputs are not
            probabilities.
        ignore_class: A label whose rows do not count. By default, that of the compiled loss.
        axis: The class axis of the output. By default that of the compiled loss, or the last.
        score: What chooses α and the best model, and what the verdicts are about: `accuracy`,
            `macro_f1`, `balanced_accuracy`, `nll` or `ece`.
        fit: More arguments for every run's `fit`: `class_weight`, which may be `"balanced"`,
            `callbacks`, `shuffle`, `steps_per_epoch` and `validation_freq`. Callbacks can watch
            `val_accuracy`, `val_nll`, and the metrics that the model is compiled with.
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
    chosen = None if methods is None else read_methods(methods)
    if score not in (choices := [name for name in ALL_SCORES if not name.endswith("_scaled")]):
        raise invalid("score", f"one of {', '.join(choices)}", score)
    seeds = _read_seeds(seeds)
    alphas = [] if alphas is None else [check_number("alphas", alpha, below=1) for alpha in alphas]
    data = {"train": train, "validation": validation} | ({} if test is None else {"test": test})
    trainer = Trainer(
        build_model,
        data,
        epochs=check_integer("epochs", epochs, minimum=1),
        batch_size=check_integer("batch_size", batch_size, minimum=1),
        from_logits=from_logits,
        ignore_class=ignore_class,
        axis=axis,
        fit=fit,
    )
    chosen = chosen or default_methods(trainer.task.num_classes)
    grids = [
        [None]
        if method.default_alpha is None
        else list(dict.fromkeys(alphas or [method.default_alpha]))
        for method in chosen
    ]
    kept = Log(log, {} if log is None else trainer.describe())
    total = sum(len(grid) + len(seeds) - 1 for grid in grids)
    progress = Progress(verbose)
    for method, grid in zip(chosen, grids, strict=True):
        method.check(trainer.task)
        if not kept.find(method=method.name) and (headline := trainer.prepare(method, grid)):
            progress.say(f"{method.name}: {headline}")
    runs: list[Run] = []
    trials: list[Run] = []
    leaders: dict[str, tuple[Run, keras.Model]] = {}  # each method's best run of this call
    done = 0
    with progress:
        progress.begin("Comparing", total * epochs)
        advance = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: progress.advance())

        def run(method: Method, alpha: float | None, seed: int) -> Run:
            nonlocal done
            title = method.name + ("" if alpha is None else f", α {alpha:g}") + f", seed {seed}"
            recipe = digest(method.describe())
            scores = kept.find(score, method=method.name, recipe=recipe, alpha=alpha, seed=seed)
            if scores is None:
                try:
                    scores, model = trainer.run(method, alpha, seed, advance)
                except Exception as error:
                    error.add_note(f"This happened in the run of {title}.")
                    raise
                kept.add(scores | {"recipe": recipe})
                leader = leaders.setdefault(method.name, (scores, model))[0]
                if best_trial([leader, scores], score) is scores:
                    leaders[method.name] = scores, model
            done += 1
            progress.jump_to(done * epochs)
            value = f"{scores[f'val_{score}']:{'.3f' if score == 'nll' else '.2%'}}"
            progress.say(f"[{done}/{total}] {title}: validation {score} {value}")
            return {key: value for key, value in scores.items() if key != "recipe"}

        for method, grid in zip(chosen, grids, strict=True):
            tried = [run(method, alpha, seeds[0]) for alpha in grid]
            best = best_trial(tried, score)
            trials += [trial for trial in tried if trial is not best]
            runs += [best, *(run(method, best["alpha"], seed) for seed in seeds[1:])]

    def mean_score(method: Method) -> float:
        own = (run for run in runs if run["method"] == method.name)
        return ALL_SCORES[score].sign * sum(run[f"val_{score}"] for run in own)

    winner = max(chosen, key=mean_score)
    best = best_trial([run for run in runs if run["method"] == winner.name], score)
    leader, model = leaders.get(winner.name, ({}, None))
    again = functools.partial(trainer.run, winner, best["alpha"], best["seed"])
    result = Comparison(runs, trials, test is not None, score, trainer.baseline)
    result._set_best(best, (lambda: model) if leader == best else lambda: again()[1])
    return result


def best_trial(runs: Sequence[Run], score: str = "accuracy") -> Run:
    return max(
        runs, key=lambda run: (ALL_SCORES[score].sign * run[f"val_{score}"], -run["val_nll"])
    )


def _read_seeds(seeds: Any) -> list[int]:
    if not hasattr(seeds, "__iter__"):
        return list(range(check_integer("seeds", seeds, minimum=1)))
    chosen = [check_integer("seeds", seed, minimum=0) for seed in seeds]
    if not chosen or len(set(chosen)) < len(chosen):
        raise invalid("seeds", "a number, or distinct seeds", seeds)
    return chosen
